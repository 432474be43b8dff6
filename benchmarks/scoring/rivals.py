"""Other measures of contribution. Each is given the seed samples and every round's uploads."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from fedcore.models.tensors import Tensors
from fedcore.samples import Array

Coalition = frozenset[int]
Utility = Callable[[Coalition], float]

# GTG-Shapley (Liu et al., 2022): truncation between and within rounds, and its stopping rule.
ROUND_TOLERANCE = 0.01
MARGINAL_TOLERANCE = 0.001
CONVERGED_CHANGE = 0.05
CONVERGENCE_WINDOW = 10
FEWEST_PERMUTATIONS = 30
MOST_PERMUTATIONS = 200


class Exchange(NamedTuple):
    """One round of FedAvg."""

    start: Tensors
    uploads: Sequence[Tensors]
    sizes: Sequence[int]

    def joint(self) -> Tensors:
        return self.mean(frozenset(range(len(self.uploads))))

    def mean(self, coalition: Coalition) -> Tensors:
        if not coalition:
            return self.start
        total = sum(self.sizes[site] for site in coalition)
        return {
            name: np.sum(
                [
                    self.uploads[site][name] * (self.sizes[site] / total)
                    for site in sorted(coalition)
                ],
                axis=0,
            )
            for name in self.start
        }


def exact_shapley(worth: Mapping[Coalition, float], sites: int) -> Array:
    values = np.zeros(sites)
    for site in range(sites):
        others = [other for other in range(sites) if other != site]
        for size in range(sites):
            gains = [
                worth[frozenset((*group, site))] - worth[frozenset(group)]
                for group in combinations(others, size)
            ]
            values[site] += sum(gains) / (sites * comb(sites - 1, size))
    return values


def leave_one_out(utility: Utility, sites: int) -> Array:
    everyone = frozenset(range(sites))
    return np.array([utility(everyone) - utility(everyone - {site}) for site in range(sites)])


def gtg_shapley(utility: Utility, sites: int, random: np.random.Generator) -> Array:
    """Truncated Monte Carlo Shapley values of one round, each site leading in turn."""
    nobody, everyone = utility(frozenset()), utility(frozenset(range(sites)))
    if abs(everyone - nobody) <= ROUND_TOLERANCE:
        return np.zeros(sites)
    total, estimates = np.zeros(sites), []
    for count in range(1, MOST_PERMUTATIONS + 1):
        leader = count % sites
        order = [leader, *(int(site) for site in random.permutation(sites) if site != leader)]
        reached = nobody
        for place, site in enumerate(order):
            if abs(everyone - reached) >= MARGINAL_TOLERANCE:
                now = utility(frozenset(order[: place + 1]))
                total[site] += now - reached
                reached = now
        estimates.append(total / count)
        change = np.abs(estimates[-CONVERGENCE_WINDOW:] - estimates[-1]) / (
            np.abs(estimates[-1]) + 1e-12
        )
        if count >= FEWEST_PERMUTATIONS and change.mean() < CONVERGED_CHANGE:
            break
    return estimates[-1]


def update_cosines(exchange: Exchange) -> Array:
    """Each update's cosine with the joint step."""

    def direction(model: Tensors) -> Array:
        update = np.concatenate(
            [(model[name] - exchange.start[name]).ravel() for name in exchange.start]
        )
        return np.asarray(update / np.linalg.norm(update))

    step = direction(exchange.joint())
    return np.array([direction(upload) @ step for upload in exchange.uploads])
