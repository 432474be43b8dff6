"""The ledger: its entries, its hash chain, and what they come to."""
