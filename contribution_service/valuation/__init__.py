"""The centre turns the sites' moments into effective samples."""
