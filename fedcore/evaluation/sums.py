"""Sums over a model's answers. Those of several sites add up to those of their pooled samples."""

import math
from collections.abc import Iterable, Sized
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from fedcore.record import Record
from fedcore.samples import Array

CALIBRATION_BINS = 10
# The classes share the histograms' bins, so that the record stays small with many classes.
SCORE_BINS_IN_ALL = 8192
MOST_SCORE_BINS = 128
SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)  # keeps the log loss finite
PIECE_VALUES = 1_000_000

Counts = list[Annotated[int, Field(ge=0, le=10**15)]]
Total = Annotated[float, Field(ge=0)]


class Sums(Record):
    # By class: its samples, those of them that were answered rightly, and its probability
    # summed over all samples.
    samples: Counts
    correct: Counts
    probability: list[Total]
    log_loss: Total
    brier: Total
    # For each ranked class in turn, a histogram of its probability among its own samples, and
    # one among all the others.
    own_scores: Counts
    other_scores: Counts
    # By tenth of the forecast: the samples, their forecasts, and those that came true. The forecast
    # is the probability of the second of two classes, or else that of the likeliest class.
    forecasts: Counts
    forecast_probability: list[Total]
    came_true: Counts

    @property
    def count(self) -> int:
        return sum(self.samples)

    @model_validator(mode="after")
    def _could_be_true(self) -> Self:
        """A site may send anything. What passes here gives figures within their ranges."""
        classes, count = len(self.samples), self.count
        if classes < 2:
            raise ValueError("there must be at least two classes")
        scores = len(ranked_classes(classes)) * score_bins(classes)
        lengths: tuple[tuple[int, list[Sized]], ...] = (
            (classes, [self.correct, self.probability]),
            (scores, [self.own_scores, self.other_scores]),
            (CALIBRATION_BINS, [self.forecasts, self.forecast_probability, self.came_true]),
        )
        if any(len(values) != length for length, lists in lengths for values in lists):
            raise ValueError(f"the lists have the wrong lengths for {classes} classes")
        own = np.array(self.samples)[ranked_classes(classes)]
        parts = [*self.correct, *self.came_true, *self.forecast_probability, *self.probability]
        wholes = [*self.samples, *self.forecasts, *self.forecasts, *[count] * classes]
        parts += [self.brier / 2, self.log_loss / -math.log(SMALLEST_PROBABILITY)]
        wholes += [count, count]
        if (
            sum(self.forecasts) != count
            or (np.reshape(self.own_scores, (len(own), -1)).sum(axis=1) != own).any()
            or (np.reshape(self.other_scores, (len(own), -1)).sum(axis=1) + own != count).any()
            or any(part > whole * (1 + 1e-6) for part, whole in zip(parts, wholes, strict=True))
        ):
            raise ValueError("the sums contradict each other")
        return self


def ranked_classes(classes: int) -> range:
    """Those that have an AUC. Of two classes, one's ranking is the other's reversed."""
    return range(1, 2) if classes == 2 else range(classes)


def score_bins(classes: int) -> int:
    return min(MOST_SCORE_BINS, -(-SCORE_BINS_IN_ALL // classes))


def log_losses(probabilities: Array, labels: Array) -> Array:
    """One for each sample."""
    of_truth = probabilities[np.arange(len(labels)), labels].astype(np.float64)
    return np.asarray(-np.log(of_truth.clip(SMALLEST_PROBABILITY, 1)))


def sum_up(probabilities: Array, labels: Array, answers: Array | None = None) -> Sums:
    """`answers` are the classes that were decided on, by default the likeliest."""
    classes, likeliest = probabilities.shape[1], probabilities.argmax(axis=1)
    answers = likeliest if answers is None else answers
    rows = np.arange(len(labels))
    forecast_class = np.ones_like(labels) if classes == 2 else likeliest
    forecast = probabilities[rows, forecast_class].astype(np.float64)
    tenth = np.minimum((forecast * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    squares = np.einsum("ij,ij->i", probabilities, probabilities, dtype=np.float64)
    errors = squares - 2 * probabilities[rows, labels] + 1
    own_scores, other_scores = _histograms(probabilities, labels)
    return Sums(
        samples=np.bincount(labels, minlength=classes).tolist(),
        correct=np.bincount(labels[answers == labels], minlength=classes).tolist(),
        probability=probabilities.sum(axis=0, dtype=np.float64).tolist(),
        log_loss=float(log_losses(probabilities, labels).sum()),
        brier=float(errors.clip(0, 2).sum()),
        own_scores=own_scores.tolist(),
        other_scores=other_scores.tolist(),
        forecasts=np.bincount(tenth, minlength=CALIBRATION_BINS).tolist(),
        forecast_probability=np.bincount(tenth, forecast, CALIBRATION_BINS).tolist(),
        came_true=np.bincount(tenth[forecast_class == labels], None, CALIBRATION_BINS).tolist(),
    )


def add_up(parts: Iterable[Sums]) -> Sums:
    """There must be at least one part, and all must have the same classes."""
    parts = list(parts)
    fields = {name: [getattr(part, name) for part in parts] for name in Sums.model_fields}
    return Sums(**{name: np.sum(values, axis=0).tolist() for name, values in fields.items()})


def _histograms(probabilities: Array, labels: Array) -> tuple[Array, Array]:
    classes = probabilities.shape[1]
    ranked, bins = np.array(ranked_classes(classes)), score_bins(classes)
    # Edges in log odds: close together around a guess, and out to e**10 times its odds.
    odds = np.exp(np.sinh(np.linspace(-3, 3, bins + 1)[1:-1])) / (classes - 1)
    edges = odds / (1 + odds)
    own, every = np.zeros((2, len(ranked) * bins), np.int64)
    size = -(-PIECE_VALUES // classes)
    for first in range(0, len(labels), size):
        rows = slice(first, first + size)
        cells = edges.searchsorted(probabilities[rows, ranked]) + bins * np.arange(len(ranked))
        own += np.bincount(cells[labels[rows, None] == ranked], minlength=len(own))
        every += np.bincount(cells.ravel(), minlength=len(own))
    return own, every - own
