"""What a smooth fit to a site's own rows leaves of each label.

Rows that were collected apart have unrelated residuals, however close they lie. A row that was
made from another inherits its residual with its label.
"""

import math

import numpy as np

from fedcore.moments.descriptors import Description, with_mixes
from fedcore.moments.feature_map import FeatureMap
from fedcore.samples import Array, Samples

CODE_WIDTH = 16
RIDGE = 300  # in rows. A closer fit would learn the copies by heart.
RIDGE_PER_ROW = 0.02


def label_codes(feature_map: FeatureMap) -> Array:
    """One-hot vectors, or shorter random ones where there are many classes."""
    classes = len(feature_map.schema.classes)
    if classes <= CODE_WIDTH:
        return np.eye(classes, dtype=np.float32)
    random = np.random.default_rng(feature_map.seed)
    return random.standard_normal((classes, CODE_WIDTH), np.float32) / math.sqrt(CODE_WIDTH)


class OwnFit:
    """A ridge regression of the labels on a site's rows."""

    def __init__(self, feature_map: FeatureMap, samples: Samples, rows: Array) -> None:
        self._seed, self._codes = feature_map.seed, label_codes(feature_map)
        count = len(rows)
        products, sums = np.zeros(()), np.zeros(())
        for part, batch in feature_map.batches(samples.features, rows):
            both = np.hstack([self._inputs(batch), self._codes[samples.labels[part]]])
            products, sums = products + both.T @ both, sums + both.sum(axis=0, dtype=np.float64)
        mean, inputs = sums / count, len(sums) - self._codes.shape[1]
        scatter = products - np.outer(sums, mean)
        variance = np.trace(scatter[:inputs, :inputs]) / count / inputs
        ridge = (RIDGE + RIDGE_PER_ROW * count) * max(variance, 1e-3) * np.eye(inputs)
        weights = np.linalg.solve(scatter[:inputs, :inputs] + ridge, scatter[:inputs, inputs:])
        self._weights = weights.astype(np.float32)
        self._offset = (mean[inputs:] - mean[:inputs] @ weights).astype(np.float32)
        if np.ptp(samples.labels) == 0:
            # Nothing would be left of one class, so its rows are compared by closeness alone.
            self._offset[:] = 0

    def residuals(self, rows: Description, labels: Array) -> Array:
        return np.asarray(self._codes[labels] - self._inputs(rows) @ self._weights - self._offset)

    def _inputs(self, rows: Description) -> Array:
        return np.hstack([rows.features, with_mixes(rows.signature, self._seed)])
