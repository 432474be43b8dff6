"""From a network's logits to probabilities, and from probabilities to figures. Needs no torch."""
