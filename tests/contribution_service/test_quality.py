import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from contribution_service.scoring.exam import ExamSamples, trace_sources
from contribution_service.scoring.quality import (
    Answers,
    audited_score,
    basic_score,
    believed_shares,
)
from contribution_service.scoring.skill import balanced_skills, one_hot, skills, weighted_skill
from fedcore.messages.scoring import Finding
from fedcore.samples import Samples

SITE, CLASSES = Finding(site="north"), ["plane", "cat", "dog"]
NOTHING = Answers(np.empty((0, 3)), np.empty(0, int))


def on_seeds_alone(seeds, shares):
    return audited_score(SITE, seeds, NOTHING, None, shares, CLASSES)


def answering(right, of=10):
    """`right[f]` of class f's samples are answered rightly. None means the class has none."""
    pairs = [
        (f, f if i < hits else (f + 1) % 3)
        for f, hits in enumerate(right)
        if hits is not None
        for i in range(of)
    ]
    labels, answers = np.array(pairs).T
    return Answers(np.eye(3)[answers], labels)


def noisy(strength, count=300, seed=0):
    labels = np.arange(count) % 3
    return Answers(
        np.eye(3)[labels] * strength + np.random.default_rng(seed).normal(size=(count, 3)), labels
    )


def test_the_published_score():
    score = basic_score(
        SITE, answering([0, 0, 0]), answering([9, 5, 2]), np.array([0.6, 0.2, 0.2]), CLASSES
    )
    assert score.quality == pytest.approx(0.6 * 0.9 + 0.2 * 0.5 + 0.2 * 0.2)


def test_a_class_with_no_generated_samples_is_examined_on_its_seeds():
    score = basic_score(
        SITE, answering([0, 7, 0]), answering([9, None, 2]), np.array([0.6, 0.2, 0.2]), CLASSES
    )
    assert score.quality == pytest.approx(0.6 * 0.9 + 0.2 * 0.7 + 0.2 * 0.2)


def test_a_class_with_no_samples_at_all_is_not_failed():
    exam = answering([9, None, 2])
    score = basic_score(SITE, exam, exam, np.array([0.6, 0.2, 0.2]), CLASSES)
    assert score.quality == pytest.approx(0.75 * 0.9 + 0.25 * 0.2)
    assert score.classes[1].accuracy is None
    assert not basic_score(SITE, exam, exam, np.array([0.0, 1, 0]), CLASSES).examined


def test_skill_is_twice_the_auc_less_one_and_ties_count_half():
    column = np.array([3.0, 1, 2, 1])  # pairs: 3>2, 3>1, 1<2, 1=1, so AUC = 2.5 / 4
    found = skills(np.stack([column, np.zeros(4)], axis=1), np.array([0, 0, 1, 1]))
    assert found.values.tolist() == [0.25, 0]


def test_classes_that_a_site_lacks_count_half():
    scores = np.tile([[2.0], [1], [3]], 3)  # class 0 beats its own class 1, and loses to class 2
    found = balanced_skills(scores, np.eye(3), known=np.array([True, True, False]))
    assert found.values.tolist() == [(0 + 1) / 2, -1, 1]


def test_the_exams_mix_of_classes_changes_no_skill():
    scores, labels = noisy(1, 60)
    rows = np.repeat(np.arange(60), np.where(labels == 1, 5, 1))
    even, uneven = (
        balanced_skills(scores[part], one_hot(labels[part], 3)).values
        for part in (np.arange(60), rows)
    )
    assert uneven == pytest.approx(even) and even == pytest.approx(skills(scores, labels).values)


def test_a_soft_label_counts_as_that_share_of_a_sample_of_each_class():
    scores = np.array([[3.0, 0], [2, 1], [1, 2]])
    soft = balanced_skills(scores, np.array([[1, 0], [0.75, 0.25], [0.25, 0.75]]))
    whole = skills(scores.repeat(4, axis=0), np.array([0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 1, 1]))
    assert soft.values == pytest.approx(whole.values)


def test_the_interval_matches_the_spread_over_many_seed_sets():
    results = np.array(
        [weighted_skill(skills(*noisy(1, 90, seed)), np.ones(3)) for seed in range(300)]
    )
    assert results[:, 1].mean() == pytest.approx(results[:, 0].std(), rel=0.15)


@given(st.floats(0.01, 100))
def test_sharpening_changes_nothing(factor):
    seeds, shares = noisy(1), np.array([0.5, 0.3, 0.2])
    sharp = Answers(seeds.logits * factor, seeds.labels)
    assert on_seeds_alone(sharp, shares).quality == pytest.approx(
        on_seeds_alone(seeds, shares).quality
    )


@pytest.mark.parametrize("strength", [-1, 0.2, 2])
def test_merit_is_the_quality_and_never_negative(strength):
    score = on_seeds_alone(noisy(strength), np.ones(3) / 3)
    assert (score.merit, score.note) == (max(score.quality, 0), "")


def test_a_model_of_one_class_earns_nothing_by_luck():
    logits, labels = noisy(2)
    score = on_seeds_alone(Answers(logits + np.array([99, 0, 0]), labels), np.array([1.0, 0, 0]))
    assert score.quality == score.merit == 0 and "same class" in score.note


@pytest.mark.parametrize(
    ("claimed", "expected", "doubted"),
    [([1, 0, 0], 0.6, True), ([0.98, 0.01, 0.01], 0.63, False), ([0.2, 0.3, 0.5], 0.51, False)],
)
def test_a_claim_is_held_against_the_audit_models_answers(claimed, expected, doubted):
    skill = np.array([0.9, 0.6, 0.3])
    shares, flag = believed_shares(np.array(claimed, float), np.ones(3) / 3, skill)
    assert (shares @ skill, flag) == (pytest.approx(expected), doubted)


def test_no_site_is_examined_on_its_own_seeds_or_on_what_grew_from_them():
    def rows(*values):
        return Samples(np.array(values, np.float32)[:, None], np.zeros(len(values), int))

    seeds = ExamSamples(rows(0, 10, 20), np.array(["north", "", "south"]))
    assert seeds.for_site("north").tolist() == [1, 2]
    assert seeds.for_joint_model().tolist() == [1]
    assert trace_sources(rows(1, 9, 19, 2), seeds).for_site("north").tolist() == [1, 2]
