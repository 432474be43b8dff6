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
        if len(waiting) > most_names + 1:
            # A service comes first and a lack of uploads last, and both must show.
            others = f"{len(waiting) - most_names} others"
            waiting = [*waiting[: most_names - 1], others, waiting[-1]]
        parts.append(f"waiting for {', '.join(waiting)}")
    if gan := status.get("gan"):
        parts.append(f"GAN step {gan['step']} of {gan['steps']}")
    return printable(f"Round {max(status['round'], 1)}/{status['rounds']}: {', '.join(parts)}")
