"""Linear models of two overlapping classes, whose true qualities are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contribution_service.scoring.ensemble import (
    MOST_MEMBERS,
    SeedResult,
    SoftLabels,
    choose_members,
    seed_result,
    soft_labels,
)
from contribution_service.scoring.quality import Answers, audited_score, combined
from contribution_service.scoring.skill import Skills, one_hot
from fedcore.messages.scoring import Finding

COLUMNS = 12
TRUE = np.eye(COLUMNS)[0]


def draw(count, random):
    labels = np.arange(count) % 2
    return random.normal(size=(count, COLUMNS)) + np.outer(labels - 0.5, TRUE), labels


def models(errors, random):
    """Each is the true direction, turned by an error of that size."""
    turns = random.normal(size=(len(errors), COLUMNS)) * (1 - TRUE)
    return list(TRUE + turns / np.linalg.norm(turns, axis=1, keepdims=True) * np.c_[errors])


def answers(model, samples):
    return Answers(np.outer(samples[0] @ model, [-1, 1]), samples[1])


def score(model, seeds, generated, labels=None):
    parts = answers(model, seeds), answers(model, generated)
    return audited_score(Finding(site="north"), *parts, labels, np.ones(2) / 2, ["no", "yes"])


def examine(all_models, seeds, generated):
    members = choose_members([seed_result(*answers(model, seeds)) for model in all_models])
    logits = [answers(all_models[member.position], generated).logits for member in members]
    return [score(model, seeds, generated, soft_labels(members, logits)) for model in all_models]


def truth(model):
    real = draw(20_000, np.random.default_rng(0))
    return seed_result(*answers(model, real)).skill


def test_few_seeds_rank_better_with_soft_labels_and_the_interval_covers_the_truth():
    random = np.random.default_rng(1)
    all_models = models(np.linspace(0.1, 2.5, 12), random)
    true = np.array([truth(model) for model in all_models])
    alone, together, covered = [], [], []
    for _ in range(15):
        seeds, generated = draw(50, random), draw(400, random)
        scores = examine(all_models, seeds, generated)
        together.append(np.array([one.quality for one in scores]) - true)
        alone.append([score(model, seeds, generated).quality for model in all_models] - true)
        covered += [s.quality_low <= t <= s.quality_high for s, t in zip(scores, true, strict=True)]
    assert np.std(together, axis=1).mean() < 0.7 * np.std(alone, axis=1).mean()
    assert abs(np.mean(together)) < 0.06 and np.mean(covered) >= 0.9


def test_a_majority_with_flipped_labels_reads_below_zero_and_changes_no_honest_score():
    random = np.random.default_rng(2)
    honest, flipped = models([0.3] * 2, random), [-model for model in models([0.3] * 9, random)]
    exam = draw(200, random), draw(400, random)
    scores = examine(honest + flipped, *exam)
    assert scores[:2] == examine(honest, *exam)
    assert all(one.quality_high < 0 and one.merit == 0 for one in scores[2:])


def test_models_that_agree_on_a_poor_rule_do_not_raise_each_other():
    random = np.random.default_rng(3)
    (poor,), exam = models([2], random), (draw(200, random), draw(400, random))
    assert examine([poor] * 5, *exam)[0].quality == pytest.approx(score(poor, *exam).quality)


@settings(max_examples=30)
@given(st.integers(0, 1000), st.floats(0, 3), st.booleans())
def test_no_labels_move_a_quality_out_of_the_interval_of_the_seeds(seed, scale, reverse):
    random = np.random.default_rng(seed)
    (model,), seeds, generated = models([1], random), draw(60, random), draw(100, random)
    flattering = one_hot((generated[0] @ model > 0) ^ reverse, 2)
    alone = score(model, seeds, generated)
    moved = score(model, seeds, generated, SoftLabels(flattering, np.full(2, scale)))
    assert moved.quality_low <= alone.quality_low <= moved.quality
    assert moved.quality <= alone.quality_high <= moved.quality_high


@pytest.mark.parametrize(
    ("error", "generated", "expected"),
    [(0.03, 0.55, 0.5 + 0.8 * 0.05), (0.015, 0.52, 0.51), (0.03, 1, 0.5 + 0.8 * 1.96 * 0.03)],
)
def test_the_more_exact_result_counts_more(error, generated, expected):
    on_seeds = Skills(np.array([0.5]), np.full((10_000, 1), error / 100))
    assert combined(on_seeds, np.array([generated]), np.ones(1)) == pytest.approx(expected, 1e-4)


def test_a_class_that_the_members_only_guess_does_not_set_the_scale_of_the_others():
    random, labels = np.random.default_rng(4), np.arange(900) % 3
    logits = random.normal(size=(900, 3)) + one_hot(labels, 3) * [3, 3, 0]
    on_seeds = seed_result(logits, labels)
    scale = soft_labels(choose_members([on_seeds]), [logits]).scale
    assert scale[2] < on_seeds.skill < min(scale[:2])


def test_members_are_the_best_on_the_seeds():
    results = [
        skill and SeedResult(skill, 0.05, np.full(2, skill)) for skill in (0.5, None, 0.6, -0.1)
    ]
    chosen = [(member.position, member.weight) for member in choose_members(results)]
    assert chosen == [(2, 1), (0, pytest.approx(np.exp(-1)))]
    assert len(choose_members(results * 100)) == MOST_MEMBERS
    assert soft_labels(choose_members(results[3:]), []) is None


def test_the_members_answers_are_kept_under_their_own_sites():
    random = np.random.default_rng(5)
    sites, seeds = (
        dict(zip(("poor", "good"), models([3, 0], random), strict=True)),
        draw(200, random),
    )
    results = [seed_result(*answers(model, seeds), site) for site, model in sites.items()]
    members, logits = choose_members(results), [answers(m, seeds).logits for m in sites.values()]
    kept = soft_labels(members, [logits[member.position] for member in members]).answers
    assert kept["poor"] is logits[0] and kept["good"] is logits[1]
