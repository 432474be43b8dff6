"""Are a site's labels right? Its classes should lie apart as the other sites' do."""

import math
from typing import NamedTuple

import numpy as np

from contribution_service.valuation.reference import Classes, Pool
from fedcore.moments.feature_map import WIDTH

LEAST_VARIETY = 0.6
FURTHEST = 1.5
LARGE_ERROR = 0.1
FULL_PAY = 0.85
STEEPNESS = 4  # so that rows with guessed labels cost more than they bring


class Agreement(NamedTuple):
    """1 is usual and 0 is guessing. Half the labels guessed gives a half."""

    value: float
    error: float
    separation: float  # the value before any allowance for the site's population

    @property
    def credited(self) -> float:
        """With the benefit of the doubt: one standard error, and more where that is large."""
        return self.value + self.error * max(1, self.error / LARGE_ERROR)


def measure_agreement(
    site: Classes, repetition: float, others: Pool, unlikeness: float
) -> Agreement | None:
    """How far the others' linear discriminant parts the site's classes, over how far it should.

    `unlikeness` widens the error that comes from the others' few rows.
    None for a site of one class, or if the others' classes cannot be told apart.
    """
    held = (site.shares > 0) & others.known
    if (count := np.count_nonzero(held)) < 2:
        return None
    shares = site.shares[held] / site.shares[held].sum()
    # Each class is measured from a centre that no single large class can draw to itself.
    centre = np.minimum(shares, 1 / count) / np.minimum(shares, 1 / count).sum()
    theirs, own = (means[held] - centre @ means[held] for means in (others.means, site.means))
    doubts, errors = others.errors[held], site.errors(repetition)[held]
    error_shares = shares * (1 - 2 * centre) + np.square(centre)

    variances, axes = np.linalg.eigh(others.scatter)
    inverses = 1 / (variances.clip(0) + 0.1 + math.sqrt(WIDTH / others.scatter_weight))
    discriminants = theirs @ (axes * inverses) @ axes.T
    blur = inverses.sum() * float(error_shares @ doubts)
    expected = float(shares @ (discriminants * theirs).sum(axis=1)) - blur
    if expected <= blur / 2:
        return None
    separation = float(shares @ (discriminants * own).sum(axis=1)) / expected
    leverage = shares[:, None] * discriminants - np.outer(centre, shares @ discriminants)
    # The others' error scales the result, so it cannot turn nothing into something.
    scaling = unlikeness * min(2 * separation, 1) ** 2 if separation > 0 else 0
    variance = np.square(leverage).sum(axis=1) @ (errors + scaling * doubts)

    # A site whose rows vary less along the discriminants, such as a lender to safe customers
    # only, has closer classes with labels that are just as right.
    along = (discriminants.T * shares) @ discriminants
    found = np.sum(along * site.scatter) + 2 * np.linalg.norm(along) * math.sqrt(site.scatter_error)
    usual = max(np.sum(along * others.scatter), 1e-9)
    variety = float(np.clip(max(found / usual, separation), LEAST_VARIETY, 1))
    return Agreement(separation / variety, math.sqrt(variance) / expected / variety, separation)


def share_in_place(site: Classes, repetition: float, others: Pool) -> float:
    """All rows, unless the largest class lies further out of place than classes lie apart.

    Junk under one label parts the classes well, and may even do so in the right direction.
    """
    largest, errors = site.shares.argmax(), site.errors(repetition) + others.errors
    rest = (site.shares > 0) * others.known / errors
    rest[largest] = 0
    if not rest.any() or not others.known[largest]:
        return 1.0
    offsets = site.means - others.means
    distance = np.square(offsets[largest] - rest @ offsets / rest.sum()).sum()
    distance -= 2 * WIDTH * (errors[largest] + 1 / rest.sum())
    apart = 2 * others.means[others.known].var(axis=0, ddof=1).sum() + 1e-9
    kept = (FURTHEST * apart / max(distance, FURTHEST * apart)) ** STEEPNESS
    return float(1 - site.shares[largest] * (1 - kept))


def label_factor(agreement: float) -> float:
    """Above FULL_PAY it rises by under 2%, only to keep sites in order."""
    agreement = float(np.clip(agreement, 0, 1))
    return float(min((agreement / FULL_PAY) ** STEEPNESS, agreement**0.1))
