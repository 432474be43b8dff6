"""The figures that say how good a model is. docs/evaluation.md defines each."""

from typing import Literal

import numpy as np

from fedcore.evaluation.sums import CALIBRATION_BINS, Sums, ranked_classes, sum_up
from fedcore.record import Record
from fedcore.samples import Array

# The samples on which a round's model was measured: the centre's test data, or the sites' holdouts.
MeasuredOn = Literal["", "test", "holdouts"]


class CalibrationBin(Record):
    """The samples whose forecast was between `low` and `high`, and how often it came true."""

    low: float
    high: float
    samples: int
    mean_probability: float
    rate: float


class Figures(Record):
    samples: int
    accuracy: float
    # That of always answering the commonest class.
    majority_accuracy: float
    balanced_accuracy: float
    # Unset if all the samples are of one class.
    auc: float | None = None
    log_loss: float
    brier: float
    calibration_error: float
    calibration: list[CalibrationBin] = []


def figures_of(sums: Sums) -> Figures:
    """There must be at least one sample. Scores in one bin tie, so the AUC is a close estimate."""
    count, samples = sums.count, np.array(sums.samples)
    present = samples > 0
    shape = (len(ranked_classes(len(samples))), -1)
    histograms = np.reshape(sums.own_scores, shape), np.reshape(sums.other_scores, shape)
    bins = zip(sums.forecasts, sums.forecast_probability, sums.came_true, strict=True)
    return Figures(
        samples=count,
        accuracy=sum(sums.correct) / count,
        majority_accuracy=max(sums.samples) / count,
        balanced_accuracy=float(np.mean(np.array(sums.correct)[present] / samples[present])),
        auc=_mean_auc([_auc(own, other) for own, other in zip(*histograms, strict=True)]),
        log_loss=sums.log_loss / count,
        # Two classes have the same error, which by custom counts once.
        brier=sums.brier / count / (2 if len(samples) == 2 else 1),
        calibration_error=np.abs(np.subtract(sums.forecast_probability, sums.came_true)).sum()
        / count,
        calibration=[
            CalibrationBin(
                low=at / CALIBRATION_BINS,
                high=(at + 1) / CALIBRATION_BINS,
                samples=forecasts,
                mean_probability=probability / forecasts,
                rate=came_true / forecasts,
            )
            for at, (forecasts, probability, came_true) in enumerate(bins)
            if forecasts
        ],
    )


def exact_figures(probabilities: Array, labels: Array, answers: Array | None = None) -> Figures:
    """For samples that are all in one place."""
    figures = figures_of(sum_up(probabilities, labels, answers))
    return figures.model_copy(update={"auc": exact_auc(probabilities, labels)})


def exact_auc(probabilities: Array, labels: Array) -> float | None:
    areas = []
    for label in ranked_classes(probabilities.shape[1]):
        scores, is_own = np.ascontiguousarray(probabilities[:, label]), labels == label
        own, other = np.sort(scores[is_own]), np.sort(scores[~is_own])
        twice_won = other.searchsorted(own, "left").sum() + other.searchsorted(own, "right").sum()
        areas.append(_share(twice_won / 2, len(own) * len(other)))
    return _mean_auc(areas)


def _auc(own: Array, other: Array) -> float | None:
    """The share of pairs in which the class's own sample is in the higher bin. A tie is half."""
    return _share(own @ (other.cumsum() - other / 2), int(own.sum()) * int(other.sum()))


def _share(won: float, pairs: int) -> float | None:
    return float(won / pairs) if pairs else None


def _mean_auc(areas: list[float | None]) -> float | None:
    known = [area for area in areas if area is not None]
    return sum(known) / len(known) if known else None
