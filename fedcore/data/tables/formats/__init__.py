"""One reader for each form in which tables are kept, and the steps that they share."""
