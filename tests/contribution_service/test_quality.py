import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from contribution_service.scoring import quality
from contribution_service.scoring.exam import ExamSamples, trace_sources
from contribution_service.scoring.quality import Answers, basic_score, believed_shares
from contribution_service.scoring.skill import skills, skills_knowing, weighted_skill
from fedcore.messages.scoring import Finding
from fedcore.samples import Samples

SITE, CLASSES = Finding(site="north"), ["plane", "cat", "dog"]
NOTHING = Answers(np.empty((0, 3)), np.empty(0, int))


def audited_score(*arguments, luck=0.0):
    return quality.audited_score(*arguments, np.array([[luck] * 3, [-luck] * 3]))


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
    found = skills_knowing(scores, np.arange(3), known=np.array([True, True, False]))
    assert found.values.tolist() == [(0 + 1) / 2, -1, 1]


def test_the_interval_matches_the_spread_over_many_seed_sets():
    results = np.array(
        [weighted_skill(skills(*noisy(1, 90, seed)), np.ones(3)) for seed in range(300)]
    )
    assert results[:, 1].mean() == pytest.approx(results[:, 0].std(), rel=0.15)


def test_generated_samples_do_not_narrow_the_interval():
    alone, both = (
        audited_score(SITE, noisy(1, 60), exam, np.ones(3) / 3, CLASSES)
        for exam in (NOTHING, noisy(1, 3000))
    )
    assert both.quality_high - both.quality_low == pytest.approx(
        alone.quality_high - alone.quality_low
    )


@given(st.floats(0.01, 100))
def test_sharpening_changes_nothing(factor):
    seeds, shares = noisy(1), np.array([0.5, 0.3, 0.2])
    sharp = Answers(seeds.logits * factor, seeds.labels)
    assert audited_score(SITE, sharp, sharp, shares, CLASSES).quality == pytest.approx(
        audited_score(SITE, seeds, seeds, shares, CLASSES).quality
    )


def test_guessing_gets_little_weight_and_a_reason():
    score = audited_score(SITE, noisy(0.05), NOTHING, np.ones(3) / 3, CLASSES)
    assert score.merit <= 0.1 * abs(score.quality) and "guessing" in score.note


@pytest.mark.parametrize(("sigmas", "counted"), [(1.5, 0.1), (2.5, 0.55), (3.5, 1)])
def test_a_quality_that_luck_could_give_counts_less(sigmas, counted):
    exam = SITE, noisy(0.35, 3000), NOTHING, np.ones(3) / 3, CLASSES
    full = audited_score(*exam).quality
    assert audited_score(*exam, luck=full / sigmas).merit == pytest.approx(counted * full)


def test_a_model_of_one_class_earns_nothing_by_luck():
    seeds = noisy(2)
    score = audited_score(
        SITE,
        Answers(seeds.logits + np.array([99, 0, 0]), seeds.labels),
        NOTHING,
        np.array([1.0, 0, 0]),
        CLASSES,
    )
    assert score.merit == 0 and "no weight" in score.note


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
    assert trace_sources(rows(1, 9, 19, 2), seeds).for_site("north").tolist() == [1, 2]
