"""From the ledger to points, shares and money."""
