"""The sites examine each other. Trust starts with the seeds and spreads to those who agree."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from contribution_service.valuation.agreement import Agreement, measure_agreement, share_in_place
from contribution_service.valuation.reference import Classes, Pool
from contribution_service.valuation.repetition import (
    Spread,
    Suspicion,
    believed_repetition,
    measure_spread,
)
from fedcore.moments.upload import Moments

PASSES = 5
MOST_UNLIKENESS = 4
SELECTIVITY = 8  # a site with a tenth of its labels guessed keeps under half of its say


class Standing(NamedTuple):
    repetition: float
    agreement: Agreement | None
    in_place: float
    spread: Spread
    trust_in_means: float
    trust_in_differences: float


class _Reference(NamedTuple):
    """Sites whose populations differ still teach how the classes differ from each other."""

    means: Pool
    differences: Pool

    def plus(self, site: Classes, standing: Standing, target: Pool, sign: int = 1) -> "_Reference":
        repetition, aligned = standing.repetition, site.aligned(standing.repetition, target)
        means = Pool.of(site, repetition, standing.trust_in_means)
        differences = Pool.of(aligned, repetition, standing.trust_in_differences)
        return _Reference(self.means.plus(means, sign), self.differences.plus(differences, sign))


def examine(
    seeds: Moments,
    load: Callable[[str], Moments],
    suspicions: Mapping[str, Suspicion],
    ceilings: Mapping[str, float],
) -> dict[str, Standing]:
    """Each site is held against the seeds and all other sites, as far as they are trusted."""
    anchor = Pool.of(Classes.of(seeds, noised=False), 1, 1)
    reference, target = _Reference(anchor, anchor), anchor
    standings: dict[str, Standing] = {}
    for _ in range(PASSES):
        following = _Reference(anchor, anchor)
        for name, suspicion in suspicions.items():
            site, before = Classes.of(load(name)), standings.get(name)
            others = reference.plus(site, before, target, -1) if before else reference
            standings[name] = _judged(site, suspicion, others, ceilings.get(name, 1))
            following = following.plus(site, standings[name], reference.means)
        reference, target = following, reference.means
    return standings


def _judged(site: Classes, suspicion: Suspicion, others: _Reference, ceiling: float) -> Standing:
    spread = measure_spread(site, suspicion.repetition, others.means)
    repetition = believed_repetition(suspicion, spread)
    unlikeness = min(spread.say(repetition) ** -0.5, MOST_UNLIKENESS)
    agreement = measure_agreement(site, repetition, others.differences, unlikeness)
    trust = float(np.clip(agreement.separation + agreement.error if agreement else 1, 0, ceiling))
    trust **= SELECTIVITY
    # However many rows a site claims, it has the say of as many as would fit the others so well.
    aligned = site.aligned(repetition, others.differences)
    say = measure_spread(aligned, repetition, others.differences).say(repetition)
    has_differences = np.count_nonzero(site.shares) > 1
    return Standing(
        repetition,
        agreement,
        share_in_place(site, repetition, others.differences),
        spread,
        trust * spread.say(repetition),
        trust * say * has_differences,
    )
