"""The values that services send each other. Each has a protobuf message with the same fields."""
