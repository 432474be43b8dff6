"""A run's status in one line."""

from collections.abc import Mapping
from typing import Any

from fedcore.text import printable

ACTIVITIES = {
    "join": "starting",
    "collect": "training",
    "screen": "screening",
    "aggregate": "aggregating",
    "audit": "auditing",
    "score": "scoring",
    "commit": "committing",
}


def activity(status: Mapping[str, Any], most_names: int = 3) -> str:
    """`status` has the fields of a Status."""
    parts = [ACTIVITIES.get(status["phase"], status["phase"])]
    if waiting := status["waiting_for"]:
        names = ", ".join(waiting) if len(waiting) <= most_names else f"{len(waiting)} sites"
        parts.append(f"waiting for {names}")
    if gan := status.get("gan"):
        parts.append(f"GAN step {gan['step']} of {gan['steps']}")
    return printable(f"Round {max(status['round'], 1)}/{status['rounds']}: {', '.join(parts)}")
