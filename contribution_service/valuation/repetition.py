"""How many times over a site holds its rows. No site is marked down on one sign alone.

The site's neighbours, or its sketch, show rows that depend on each other, but so do labels that
follow a sharp rule. Class means that stray from the others' further than so many rows should
show it too, but so does a population that differs. Only padding shows both.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from contribution_service.valuation.reference import FREEDOM, Classes, Pool
from fedcore.moments.upload import LEAST_NOISE, Moments

SHORTEST_SKETCH = 30  # a few numbers can all be large by chance
SQUARE_VARIANCE = 3.5  # of an entry's square. It is over 2 as two classes' waves can cancel.


class SignsOfRepeats(NamedTuple):
    """The repetition that a site's own upload shows."""

    plain: float  # of copies that need no confirmation
    reported: float
    from_sketch: float  # the centre works this out itself, whatever the site reports

    @classmethod
    def of(cls, moments: Moments, chance_likeness: float) -> "SignsOfRepeats":
        length = max(SHORTEST_SKETCH, int(np.count_nonzero(moments.sketch)))
        power = np.square(moments.sketch).sum() / length / moments.rows
        # Three standard errors of the cube root, since a short sketch's power has a long tail.
        surely = power / (1 + LEAST_NOISE) / (1 + math.sqrt(SQUARE_VARIANCE / length)) ** 3
        from_sketch = max(1.0, float(surely - chance_likeness * moments.rows))
        return cls(moments.rows / moments.distinct, moments.rows / moments.independent, from_sketch)

    @property
    def repetition(self) -> float:
        """The sketch sees only close copies, so what it shows beyond the report is doubled."""
        return max(self.reported, 2 * self.from_sketch - self.reported)


class Spread(NamedTuple):
    """The squared distance of a site's class means from the others', and its expected parts."""

    observed: float
    sampling: float
    other_errors: float
    relative_error: float

    def repetition(self, deviations: float = 0) -> float:
        """The repetition that would explain it, less that many standard errors."""
        observed = self.observed / (1 + deviations * self.relative_error)
        return max(1.0, (observed - self.other_errors) / self.sampling)

    def weight(self, repetition: float) -> float:
        """The share of its weight that a site keeps among the others."""
        return min(1, repetition / self.repetition(1))


def measure_spread(site: Classes, repetition: float, others: Pool) -> Spread:
    held = (site.shares > 0) & others.known
    if not held.any():
        return Spread(0, 1, 0, 0)
    sampling, other_errors = site.sampling[held], (site.noise + others.errors)[held]
    weights = sampling / np.square(sampling * math.sqrt(repetition) + other_errors)
    distances = np.square(site.means[held] - others.means[held]).mean(axis=1)
    parts = weights * (sampling + other_errors)
    freedom = FREEDOM * parts.sum() ** 2 / np.square(parts).sum()
    observed, own, rest = (float(weights @ part) for part in (distances, sampling, other_errors))
    return Spread(observed, own, rest, math.sqrt(2 / freedom))


def believed_repetition(signs: SignsOfRepeats, spread: Spread) -> float:
    """The signs are believed if the spread is clearly raised, and nearer to it than to 1."""
    stands = spread.repetition(2) > 1 and spread.repetition() > math.sqrt(signs.repetition)
    most = 2 * spread.repetition() if stands else spread.repetition(2.5)
    return max(signs.plain, min(signs.repetition, most))


def surplus_repetition(site: Classes, others: Pool, usual_largest: float) -> float:
    """How far repeats of the largest class alone may have swollen a site beyond the usual mix.

    The spread of all classes hides them, because the other classes lie where they should.
    """
    largest = site.shares.max()
    alone = replace(site, shares=site.shares * (site.shares == largest))
    strays = measure_spread(alone, 1, others).repetition(3) > 1
    return float((1 - usual_largest) / (1 - largest)) if strays and largest < 1 else 1
