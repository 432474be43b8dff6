"""The estimator alone, on games whose Shapley values are known."""

from itertools import permutations

import numpy as np
import pytest

from contribution_service.valuation.shapley import exact_values, sampled_values, shapley_values


def levelling_off(totals):
    return (totals / (totals + 3)).sum(axis=1)


def test_a_large_party_and_three_small_ones_share_a_majority_vote():
    values = shapley_values(np.array([2, 1, 1, 1]), lambda votes: 1.0 * (votes >= 3), seed=0)
    assert values == pytest.approx([1 / 2, 1 / 6, 1 / 6, 1 / 6])


def test_the_only_left_glove_takes_two_thirds():
    gloves = np.array([[1, 0], [0, 1], [0, 1], [0, 0]])
    values = shapley_values(gloves, lambda totals: totals.min(axis=1), seed=0)
    assert values == pytest.approx([2 / 3, 1 / 6, 1 / 6, 0])


def test_exact_values_are_the_mean_gains_over_all_orders():
    parts, gains = np.random.default_rng(0).exponential(2, (5, 3)), np.zeros(5)
    for order in map(list, permutations(range(5))):
        gains[order] += np.diff(levelling_off(parts[order].cumsum(axis=0)), prepend=0)
    assert exact_values(parts, levelling_off) == pytest.approx(gains / 120)


def test_sampled_values_are_near_the_exact_ones():
    parts = np.random.default_rng(1).exponential(2, (11, 3))
    sampled = sampled_values(parts, levelling_off, np.random.default_rng(2))
    assert sampled == pytest.approx(exact_values(parts, levelling_off), rel=0.08)


def test_a_crowd_shares_the_cost_of_a_runway():
    """Each stretch is split evenly among the planes that need it (Littlechild and Owen, 1973)."""
    needs = np.repeat(np.tri(3), [200, 80, 20], axis=0)
    values = shapley_values(needs, lambda totals: (totals > 0.5).sum(axis=1), seed=3)
    errors = values / (needs @ (1 / needs.sum(axis=0))) - 1
    assert np.abs(errors).mean() < 0.04


def test_like_players_in_a_crowd_get_like_values():
    values = shapley_values(np.ones((1000, 2)), levelling_off, seed=4)
    assert values.max() / values.min() < 1.03


def test_the_seed_decides_the_sample():
    parts = np.random.default_rng(5).exponential(2, (20, 3))
    first, again, other = (shapley_values(parts, levelling_off, seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
