"""The coordinator's gRPC servicers, its client of the contribution service, and its metrics."""
