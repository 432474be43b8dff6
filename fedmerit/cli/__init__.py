"""The `fedmerit` command, and what it prints and writes."""
