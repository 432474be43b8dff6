"""What commands write for other programs: CSV, the report's files and TensorBoard's events."""
