"""What a smooth fit to a site's own rows leaves of each label.

Rows that were collected apart have unrelated residuals, however close they lie. A row that was
made from another inherits its residual with its label.
"""

import math
from collections.abc import Iterable

import numpy as np

from fedcore.moments.descriptors import Description, with_mixes
from fedcore.samples import Array

CODE_WIDTH = 16
RIDGE = 300  # in rows. A closer fit would learn the copies by heart.
RIDGE_PER_ROW = 0.02


def label_codes(classes: int, seed: int) -> Array:
    """One-hot vectors, or shorter random ones where there are many classes."""
    if classes <= CODE_WIDTH:
        return np.eye(classes, dtype=np.float32)
    random = np.random.default_rng(seed)
    return random.standard_normal((classes, CODE_WIDTH), np.float32) / math.sqrt(CODE_WIDTH)


class OwnFit:
    """A ridge regression of the labels on a site's rows."""

    def __init__(
        self, batches: Iterable[tuple[Description, Array]], classes: int, seed: int
    ) -> None:
        self._seed, self._codes = seed, label_codes(classes, seed)
        products, sums, counts = np.zeros(()), np.zeros(()), np.zeros(classes)
        for rows, labels in batches:
            both = np.hstack([self._inputs(rows), self._codes[labels]])
            products, sums = products + both.T @ both, sums + both.sum(axis=0, dtype=np.float64)
            counts += np.bincount(labels, minlength=classes)
        count, inputs = counts.sum(), len(sums) - self._codes.shape[1]
        mean = sums / count
        scatter = products - np.outer(sums, mean)
        variance = np.trace(scatter[:inputs, :inputs]) / count / inputs
        ridge = (RIDGE + RIDGE_PER_ROW * count) * max(variance, 1e-3) * np.eye(inputs)
        weights = np.linalg.solve(scatter[:inputs, :inputs] + ridge, scatter[:inputs, inputs:])
        self._weights = weights.astype(np.float32)
        self._offset = (mean[inputs:] - mean[:inputs] @ weights).astype(np.float32)
        if np.count_nonzero(counts) == 1:
            # Nothing would be left of one class, so its rows are compared by closeness alone.
            self._offset[:] = 0

    def residuals(self, rows: Description, labels: Array) -> Array:
        return np.asarray(self._codes[labels] - self._inputs(rows) @ self._weights - self._offset)

    def _inputs(self, rows: Description) -> Array:
        return np.hstack([rows.features, with_mixes(rows.signature, self._seed)])
