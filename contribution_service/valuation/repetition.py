"""How many times over a site holds its rows. No site is marked down on one witness alone.

The site's neighbours, or its sketch, show rows that depend on each other, but so do labels that
follow a sharp rule. Class means that stray from the others' further than so many rows should
show it too, but so does a population that differs. Only padding shows both.
"""

import math
from typing import NamedTuple

import numpy as np

from contribution_service.valuation.reference import Classes, Reference
from fedcore.moments.feature_map import WIDTH
from fedcore.moments.upload import LEAST_NOISE, Moments

SKETCH_TOLERANCE = 1.3


class Spread(NamedTuple):
    """The squared distance of a site's class means from the others', in parts."""

    observed: float
    sampling: float
    other_errors: float
    relative_error: float

    def repetition(self, deviations: float = 0) -> float:
        """The repetition that would explain it, less that many standard errors."""
        observed = self.observed / (1 + deviations * self.relative_error)
        return max(1.0, (observed - self.other_errors) / self.sampling)


def measure_spread(site: Classes, repetition: float, others: Reference) -> Spread:
    held = (site.shares > 0) & others.known
    if not held.any():
        return Spread(0, 1, 0, 0)
    sampling, other_errors = site.sampling[held], (site.noise + others.errors)[held]
    weights = sampling / np.square(sampling * math.sqrt(repetition) + other_errors)
    distances = np.square(site.means[held] - others.means[held]).mean(axis=1)
    parts = weights * (sampling + other_errors)
    # Features are correlated within a class, which leaves about two thirds of the freedom.
    freedom = WIDTH * 2 / 3 * parts.sum() ** 2 / np.square(parts).sum()
    observed, own, rest = (float(weights @ part) for part in (distances, sampling, other_errors))
    return Spread(observed, own, rest, math.sqrt(2 / freedom))


def sketch_repetition(moments: Moments, chance_likeness: float) -> float:
    """The least repetition that the sketch's length shows. The centre works this out itself."""
    if not (length := np.count_nonzero(moments.sketch)):
        return 1.0
    power = np.square(moments.sketch).sum() / length / moments.rows
    surely = power / (1 + LEAST_NOISE) / (1 + 3 * math.sqrt(2 / length))
    return max(1.0, float(surely - chance_likeness * moments.rows) / SKETCH_TOLERANCE)


def believed_repetition(moments: Moments, from_sketch: float, spread: Spread) -> float:
    suspected = max(moments.rows / moments.independent, from_sketch)
    if np.count_nonzero(moments.counts) == 1:
        # Without a second class there are no residuals, and the class mean is the only witness.
        suspected = max(suspected, spread.repetition(2.5))
    if spread.repetition(1.5) > 1 and spread.repetition() > math.sqrt(suspected):
        confirmed = min(suspected, 2 * spread.repetition())
    else:
        confirmed = min(suspected, spread.repetition(2.5))
    return max(confirmed, moments.rows / moments.distinct)
