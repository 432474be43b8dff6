"""The accuracy to expect of a coalition, from its rows of each class and how right they are."""

import math
from typing import NamedTuple

import numpy as np

from fedcore.samples import Array

# Fitted to the Shapley values of networks that were retrained on tables and images.
HALFWAY_ROWS = 35
LEAST_SEPARATION = 0.5
RIDGE = 0.1


class LearningCurve(NamedTuple):
    class_shares: Array
    halfway_rows: float  # with so many clean rows of a class, half of its skill is learned

    def gain(self, totals: Array) -> Array:
        """The accuracy above guessing. `totals` stacks what `evidence` gives, for each coalition.

        Wrong labels shorten the distance between class means and leave their sampling error as
        it is, so n rows of agreement a teach as much as n·a² clean ones.
        """
        rows, signal = totals[:, 0], totals[:, 1].clip(0)
        clean = np.square(signal) / rows.clip(1e-9)
        skill, chance = clean / (clean + self.halfway_rows), 1 / len(self.class_shares)
        # A model never names a class that it has not seen.
        recall = chance * rows.clip(0, 1) + (1 - chance) * skill
        return np.asarray((recall @ self.class_shares - chance).clip(0))


def evidence(class_rows: Array, agreement: float) -> Array:
    """One site's part. The parts of a coalition add up."""
    return np.stack([class_rows, agreement * class_rows])


def halfway_rows(features: Array, labels: Array) -> float:
    """Classes that lie further apart are learned from fewer rows."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.zeros((len(counts), features.shape[1]))
    np.add.at(means, classes, features / counts[classes, None])
    within = features - means[classes]
    scatter = within.T @ within / max(1, len(labels) - len(counts))
    precision = np.linalg.inv(scatter + RIDGE * np.eye(len(scatter)))
    contrasts = means - means.mean(axis=0)
    squared = np.mean(np.sum(contrasts @ precision * contrasts, axis=1))
    by_chance = np.sum(precision * scatter) * np.mean(1 / counts) * (1 - 1 / len(counts))
    return HALFWAY_ROWS / max(math.sqrt(max(0, squared - by_chance)), LEAST_SEPARATION)
