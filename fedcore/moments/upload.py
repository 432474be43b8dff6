"""What a site sends to be valued, and the noise that hides its rows.

A membership test gains on a sum of n rows as (numbers sent) ÷ n, because the other rows hide the
one sought. Each part has an allowance for that ratio, and noise stands in for the rows it lacks.
"""

from dataclasses import dataclass, fields

import numpy as np

from fedcore.errors import InvalidInput
from fedcore.models.tensors import Tensors
from fedcore.moments.feature_map import LONGEST, WIDTH
from fedcore.samples import Array

SKETCH_WIDTH = 1024
VARIANCES = (0.1, LONGEST**2 / WIDTH)
SUMS_ALLOWANCE = 0.2
PRODUCTS_ALLOWANCE = 0.1
SKETCH_ALLOWANCE = 0.35
LEAST_NOISE = 0.05  # of the variance of the sum itself


@dataclass(frozen=True)
class Moments:
    counts: Array  # rows of each class
    own_rows: Array  # the site's RowCounts
    variance: Array  # of a feature within a class, on average
    sums: Array  # Σ φ for each class, noised
    products: Array  # Σ φφᵀ, noised
    sketch: Array  # Σ residual × random waves of the signature, noised

    @classmethod
    def blank(cls, classes: int) -> "Moments":
        """It has the layout of every upload."""
        shapes = [(classes,), (2,), (1,), (classes, WIDTH), (WIDTH, WIDTH), (SKETCH_WIDTH,)]
        return cls(*map(np.zeros, shapes))

    @classmethod
    def from_tensors(cls, tensors: Tensors, classes: int) -> "Moments":
        """Refuses what no client could have computed, whatever its data."""
        shapes = {name: part.shape for name, part in cls.blank(classes).tensors().items()}
        if shapes != {name: part.shape for name, part in tensors.items()}:
            raise InvalidInput("The summary of its data has the wrong tensors.")
        moments = cls(**{name: part.astype(np.float64) for name, part in tensors.items()})
        if not all((np.abs(part) < 1e15).all() for part in moments.tensors().values()):
            raise InvalidInput("The summary of its data holds NaN or enormous numbers.")
        ordered = 1 <= moments.independent <= moments.distinct <= moments.rows
        if not ordered or (moments.counts < 0).any() or (moments.counts % 1).any():
            raise InvalidInput("The summary of its data holds impossible counts.")
        return moments

    def tensors(self) -> Tensors:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def rows(self) -> float:
        return float(self.counts.sum())

    @property
    def distinct(self) -> float:
        return float(self.own_rows[0])

    @property
    def independent(self) -> float:
        return float(self.own_rows[1])

    @property
    def row_variance(self) -> float:
        return float(np.clip(self.variance[0], *VARIANCES))

    @property
    def sums_noise(self) -> Array:
        """The variance of the noise on each class's sums."""
        return (
            self._noise(self.counts, WIDTH / SUMS_ALLOWANCE) * self.row_variance * (self.counts > 0)
        )

    @property
    def products_noise(self) -> float:
        """The variance of the noise off the diagonal. On it, it is twice that."""
        return float(self._noise(self.counts.sum(), WIDTH * (WIDTH + 1) / 2 / PRODUCTS_ALLOWANCE))

    @property
    def sketch_length(self) -> int:
        """The rest of the sketch is zero: a few exact numbers show more than many noisy ones."""
        return min(SKETCH_WIDTH, int(SKETCH_ALLOWANCE * self.independent))

    def _noise(self, rows: Array, needed: float) -> Array:
        """A row that is there r times stands out r times as far."""
        repetition = self.rows / self.independent
        own = rows / repetition
        return np.asarray(np.maximum(needed - own, LEAST_NOISE * own) * repetition**2)
