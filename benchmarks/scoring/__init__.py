"""How right, how fair and how hard to cheat the scores are."""
