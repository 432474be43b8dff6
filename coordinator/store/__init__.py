"""The run store: one SQLite file with the members, the rounds and the ledger."""
