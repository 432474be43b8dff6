"""Are a site's labels right? Its classes should lie as far apart as the other members' do."""

import math
from typing import NamedTuple

import numpy as np

from contribution_service.valuation.reference import Classes, Reference
from fedcore.moments.feature_map import WIDTH

LEAST_VARIETY = 0.6
FULL_PAY = 0.85
STEEPNESS = 4  # so that rows with guessed labels cost more than they bring


class Agreement(NamedTuple):
    """1 is usual and 0 is guessing. Half the labels guessed gives a half."""

    value: float
    error: float
    separation: float  # the value before any allowance for a narrow population

    @property
    def credited(self) -> float:
        """With the benefit of the doubt: noise costs one honest site in 400 a fifth of its pay."""
        return self.value + max(self.error, 2.8 * self.error - 0.2)


def measure_agreement(site: Classes, repetition: float, others: Reference) -> Agreement | None:
    """None for a site of one class, or if the others' classes cannot be told apart."""
    held = (site.shares > 0) & others.known
    if np.count_nonzero(held) < 2:
        return None
    shares = site.shares[held] / site.shares[held].sum()
    contrasts = others.means[held] - shares @ others.means[held]
    lengths, doubts = np.square(contrasts).sum(axis=1), others.errors[held]
    blur = WIDTH * float((shares * (1 - shares)) @ doubts)
    expected = float(shares @ lengths) - blur
    if expected < blur / 2:
        return None
    separation = float(shares @ (contrasts * site.means[held]).sum(axis=1)) / expected
    errors = site.errors(repetition)[held] + separation**2 * doubts
    error = math.sqrt((np.square(shares) * lengths) @ errors) / expected
    # A site whose rows vary less along the contrasts, such as a lender to safe customers only,
    # has closer classes with labels that are just as right.
    between = (contrasts.T * shares) @ contrasts
    found = np.sum(between * site.scatter) + 2 * np.linalg.norm(between) * math.sqrt(
        site.scatter_error
    )
    usual = max(np.sum(between * others.scatter), 1e-9)
    variety = float(np.clip(max(found / usual, separation), LEAST_VARIETY, 1))
    return Agreement(separation / variety, error / variety, separation)


def label_factor(agreement: float) -> float:
    return float(np.clip(agreement / FULL_PAY, 0, 1) ** STEEPNESS)
