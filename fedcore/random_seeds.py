"""Repeatable randomness."""

import hmac


def derive_seed(seed: int, *purpose: object) -> int:
    """A keyed hash: whoever holds the result learns nothing of `seed` or of its other uses."""
    digest = hmac.digest(str(seed).encode(), "/".join(map(str, purpose)).encode(), "sha256")
    return int.from_bytes(digest[:8]) >> 1
