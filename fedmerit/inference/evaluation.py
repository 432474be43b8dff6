"""A model's figures on labelled samples, with those of each class."""

import numpy as np

from fedcore.evaluation.figures import Figures, exact_figures
from fedcore.evaluation.probabilities import Decision
from fedcore.record import Record
from fedcore.samples import Array


class ClassFigures(Record):
    """If the probabilities are true, their mean over all samples is close to the class's `rate`."""

    name: str
    samples: int
    rate: float
    mean_probability: float
    # Unset if the class has no samples.
    accuracy: float | None


class Evaluation(Figures):
    decision: Decision
    classes: list[ClassFigures]


def evaluation_of(
    classes: list[str], probabilities: Array, labels: Array, answers: Array, decision: Decision
) -> Evaluation:
    samples = np.bincount(labels, minlength=len(classes)).tolist()
    correct = np.bincount(labels[answers == labels], minlength=len(classes)).tolist()
    means = probabilities.mean(axis=0, dtype=np.float64).tolist()
    return Evaluation(
        **dict(exact_figures(probabilities, labels, answers)),
        decision=decision,
        classes=[
            ClassFigures(
                name=name,
                samples=count,
                rate=count / len(labels),
                mean_probability=mean,
                accuracy=right / count if count else None,
            )
            for name, count, right, mean in zip(classes, samples, correct, means, strict=True)
        ],
    )
