"""What the four services share: settings, data, networks, training, transfer and TLS."""
