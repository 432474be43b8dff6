"""The exam, and the scores that models get on it."""
