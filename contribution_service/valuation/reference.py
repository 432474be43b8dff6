"""The class means of the seeds and the trusted sites, against which each site is held."""

from dataclasses import dataclass

import numpy as np

from fedcore.moments.feature_map import LONGEST, WIDTH
from fedcore.moments.upload import Moments
from fedcore.samples import Array


@dataclass(frozen=True)
class Classes:
    """What one site's moments, or the seeds', say of each class."""

    shares: Array
    means: Array
    sampling: Array  # the variance of a mean's entries if all rows are independent
    noise: Array  # and what the noise adds to it
    scatter: Array  # the covariance of the features within a class
    scatter_error: float  # the variance of its entries

    @classmethod
    def of(cls, moments: Moments, *, noised: bool = True) -> "Classes":
        counts, rows = moments.counts.clip(1), moments.rows
        shares, noise = moments.counts / rows, noised * moments.sums_noise / np.square(counts)
        means = moments.sums / counts[:, None]
        # Forged sums must not reach further than real ones could.
        reach = LONGEST + 2 * np.sqrt(WIDTH * noise)
        means /= np.maximum(np.linalg.norm(means, axis=1) / reach, 1)[:, None]
        scatter = moments.products / rows - (means.T * shares) @ means
        scatter += shares @ noise * np.eye(WIDTH)
        error = 1 / moments.independent + noised * moments.products_noise / rows**2
        scatter = scatter.clip(-(bound := 2 + 4 * error**0.5), bound)
        return cls(shares, means, moments.row_variance / counts, noise, scatter, error)

    def errors(self, repetition: float) -> Array:
        return np.asarray(self.sampling * repetition + self.noise)


@dataclass(frozen=True)
class Reference:
    """Weighted sums, so that one site's part can be taken out again."""

    weights: Array
    sums: Array
    error_sums: Array
    scatter_weight: float
    scatter_sum: Array

    @classmethod
    def of(cls, classes: Classes, repetition: float, trust: float) -> "Reference":
        errors = classes.errors(repetition)
        weights = trust * (classes.shares > 0) / errors
        sums, weight = weights[:, None] * classes.means, trust / classes.scatter_error
        return cls(weights, sums, np.square(weights) * errors, weight, weight * classes.scatter)

    def plus(self, other: "Reference", sign: int = 1) -> "Reference":
        return Reference(
            self.weights + sign * other.weights,
            self.sums + sign * other.sums,
            self.error_sums + sign * other.error_sums,
            self.scatter_weight + sign * other.scatter_weight,
            self.scatter_sum + sign * other.scatter_sum,
        )

    @property
    def known(self) -> Array:
        return self.weights > 1e-3

    @property
    def means(self) -> Array:
        return np.asarray(self.sums / self.weights.clip(1e-3)[:, None])

    @property
    def scatter(self) -> Array:
        return self.scatter_sum / self.scatter_weight

    @property
    def errors(self) -> Array:
        return np.asarray(self.error_sums.clip(0) / np.square(self.weights.clip(1e-3)))
