"""What a site computes from its rows so that the centre can say what they are worth."""
