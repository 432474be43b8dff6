"""A run's status, and a round's figures, in one line."""

from collections.abc import Mapping
from typing import Any

from fedcore.text import printable

ACTIVITIES = {
    "join": "starting",
    "collect": "training",
    "screen": "screening",
    "aggregate": "aggregating",
    "evaluate": "evaluating",
    "audit": "auditing",
    "score": "scoring",
    "commit": "committing",
}


def activity(status: Mapping[str, Any], most_names: int | None = None) -> str:
    """`status` has the fields of a Status. Only a progress bar lacks room for every name."""
    parts = [ACTIVITIES.get(status["phase"], status["phase"])]
    silent = status["silent_since"]
    if waiting := [f"{one} (silent)" if one in silent else one for one in status["waiting_for"]]:
        if most_names and len(waiting) > most_names + 1:
            # A service comes first and a lack of uploads last, and both must show.
            others = f"{len(waiting) - most_names} others"
            waiting = [*waiting[: most_names - 1], others, waiting[-1]]
        parts.append(f"waiting for {', '.join(waiting)}")
    if gan := status.get("gan"):
        parts.append(f"GAN step {gan['step']} of {gan['steps']}")
    return printable(f"Round {max(status['round'], 1)}/{status['rounds']}: {', '.join(parts)}")


def main_figures(entry: Mapping[str, Any]) -> list[str]:
    """`entry` has the fields of a RoundReport. Accuracy alone misleads if one class is common."""
    if not (figures := entry.get("figures")):
        accuracy = entry.get("test_accuracy")  # all that an earlier release measured
        return [] if accuracy is None else [f"accuracy {accuracy:.1%}"]
    where = "holdout " if entry["measured_on"] == "holdouts" else ""
    auc = [] if figures.get("auc") is None else [f"AUC {figures['auc']:.3f}"]
    return [
        f"{where}accuracy {figures['accuracy']:.1%}",
        *auc,
        f"log loss {figures['log_loss']:.3f}",
    ]
