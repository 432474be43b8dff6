"""The round loop, and the tasks that it gives to sites."""
