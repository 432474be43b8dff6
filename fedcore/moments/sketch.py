"""Random waves, in whose sums a repeated row stands out and a shared row can be recognised."""

import math

import numpy as np

from fedcore.moments.feature_map import FeatureMap
from fedcore.moments.residuals import CODE_WIDTH
from fedcore.moments.upload import SKETCH_WIDTH
from fedcore.random_seeds import derive_seed
from fedcore.samples import Array


class Waves:
    """Random Fourier features: two rows add the same to a sketch as far as they are alike."""

    def __init__(self, feature_map: FeatureMap) -> None:
        random = np.random.default_rng(derive_seed(feature_map.seed, "waves"))
        shape = (feature_map.signature_width, SKETCH_WIDTH)
        self._frequencies = random.standard_normal(shape, np.float32)
        self._frequencies *= math.sqrt(2 / feature_map.bandwidth)
        code_shape = (min(len(feature_map.schema.classes), CODE_WIDTH), SKETCH_WIDTH)
        phases = random.uniform(0, 2 * np.pi, code_shape)
        self._cosines, self._sines = math.sqrt(2) * np.cos(phases), math.sqrt(2) * np.sin(phases)

    def summed(self, signatures: Array, residuals: Array) -> Array:
        """Each class has its own phase, and each row adds a variance of its residual's square."""
        angles = signatures @ self._frequencies
        cosines, sines = residuals.T @ np.cos(angles), residuals.T @ np.sin(angles)
        return np.asarray((cosines * self._cosines - sines * self._sines).sum(axis=0))


def usual_length(residuals: Array) -> float:
    return math.sqrt(np.square(residuals).sum(axis=1).mean() + 1e-12)


def clipped(residuals: Array, usual: float) -> Array:
    """A rare label has a long residual, which would make its row easy to find in the sketch."""
    lengths = np.linalg.norm(residuals, axis=1, keepdims=True)
    return np.asarray(residuals / np.maximum(lengths / 1.25, usual))
