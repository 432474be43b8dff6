"""Shapley values of a game in which a coalition's utility depends on the sum of its parts."""

from collections.abc import Callable
from math import comb

import numpy as np

from fedcore.samples import Array

# From the summed parts of several coalitions, along the first axis, to the utility of each.
Utility = Callable[[Array], Array]

MOST_EXACT_PLAYERS = 12
BATCH = 256
DRAWS = 1024
SMALL_COALITION_BIAS = 3


def shapley_values(parts: Array, utility: Utility, seed: int) -> Array:
    """`parts` has one entry for each player."""
    if len(parts) <= MOST_EXACT_PLAYERS:
        return exact_values(parts, utility)
    return sampled_values(parts, utility, np.random.default_rng(seed))


def exact_values(parts: Array, utility: Utility) -> Array:
    players = len(parts)
    members = np.arange(2**players)[:, None] >> np.arange(players) & 1
    utilities = np.concatenate(
        [
            utility(np.tensordot(members[start : start + BATCH], parts, 1))
            for start in range(0, len(members), BATCH)
        ]
    )
    weights = np.array([1 / (players * comb(players - 1, size)) for size in range(players)])
    values = np.zeros(players)
    for player in range(players):
        without = np.flatnonzero(members[:, player] == 0)
        gains = utilities[without + 2**player] - utilities[without]
        values[player] = weights[members[without].sum(axis=1)] @ gains
    return values


def sampled_values(parts: Array, utility: Utility, random: np.random.Generator) -> Array:
    """A Shapley value is also the mean effect of adding a player to a random coalition, or of
    taking it out, when every size from nobody to everyone is equally likely.

    Every player is tried on the same coalitions, so like players get like values and the cost is
    linear in their number. Most draws go to small coalitions, where effects are large and vary.
    """
    players = len(parts)
    edges = np.linspace(0, 1, DRAWS + 1) ** SMALL_COALITION_BIAS
    sizes = ((players + 1) * (edges[:-1] + edges[1:]) / 2).astype(int)
    values = np.zeros(players)
    for size, weight in zip(sizes, np.diff(edges), strict=True):
        present = random.permutation(players) < size
        total, signs = parts[present].sum(axis=0), np.where(present, -1, 1)
        toggled = total + (parts.T * signs).T
        values += weight * signs * (utility(toggled) - utility(total[None]))
    return values
