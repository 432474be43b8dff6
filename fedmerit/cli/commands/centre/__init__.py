"""The operator's commands, on a federation's folder."""
