"""Federated learning that tells a consortium what each member's data is worth."""
