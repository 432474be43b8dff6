"""The joint model's results on the test data. They never affect a score."""

import numpy as np

from contribution_service.scoring.skill import accuracies
from fedcore.errors import InvalidInput
from fedcore.evaluation.figures import exact_figures
from fedcore.evaluation.probabilities import true_probabilities
from fedcore.messages.scoring import Measurement
from fedcore.samples import Array


def measurement_of(
    logits: Array, labels: Array, classes: list[str], class_shares: list[float], *, balanced: bool
) -> Measurement:
    if len(class_shares) not in (0, len(classes)) or not all(0 < one <= 1 for one in class_shares):
        raise InvalidInput(f"Give {len(classes)} class shares above zero, or none.")
    probabilities = true_probabilities(logits, class_shares, balanced=balanced)
    figures, by_class = exact_figures(probabilities, labels), accuracies(probabilities, labels)
    return Measurement(
        figures=figures,
        accuracy=figures.accuracy,
        balanced_accuracy=figures.balanced_accuracy,
        class_accuracy={
            name: float(value)
            for name, value in zip(classes, by_class, strict=True)
            if not np.isnan(value)
        },
    )
