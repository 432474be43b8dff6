"""What the centre does with the sites' holdouts: the best round, stopping early and gains."""
