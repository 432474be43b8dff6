import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinator.holdouts.best_round import bounded_total, is_ahead, is_clearly_ahead
from coordinator.store.records import SiteFigures
from fedcore.evaluation.sums import log_losses

LEADS = st.floats(-50, 50)
LIES = st.floats(-1e12, 1e12)


def judged(*losses, samples=100, data_mark=""):
    return {
        f"site-{at}": SiteFigures(samples=samples, data_mark=data_mark, log_loss=loss, errors=25)
        for at, loss in enumerate(losses)
    }


@given(st.lists(LEADS, min_size=2, max_size=8), LIES)
def test_a_liar_counts_for_no_more_than_an_honest_site(honest, lie):
    lowest, highest = (bounded_total([*honest, one]) for one in (min(honest), max(honest)))
    assert lowest - 1e-9 <= bounded_total([*honest, lie]) <= highest + 1e-9


@given(st.lists(st.floats(-50, 0), max_size=8), LIES)
def test_a_liar_cannot_make_a_lead_that_no_honest_site_sees(honest, lie):
    assert bounded_total([*honest, lie]) <= 0


@given(st.lists(st.floats(1.1, 50), min_size=2, max_size=8), LIES)
def test_a_liar_cannot_hide_a_lead_that_two_honest_sites_see(honest, lie):
    assert bounded_total([*honest, lie]) > 3.2


def test_the_same_small_lead_is_clear_only_in_large_holdouts():
    for samples, is_clear in ((30, False), (1000, True)):
        best, latest = (judged(*[loss] * 3, samples=samples) for loss in (0.50, 0.51))
        assert is_ahead(best, latest)
        assert is_clearly_ahead(best, latest, 1) == is_clear


def test_the_best_of_many_rounds_needs_a_larger_lead():
    best, latest = judged(0.50, 0.50, 0.50), judged(0.52, 0.52, 0.52)
    assert [is_clearly_ahead(best, latest, rounds) for rounds in (10, 100)] == [True, False]


def test_a_lower_loss_does_not_outweigh_worse_answers():
    best, latest = judged(0.1, 0.1, 0.1), judged(0.9, 0.9, 0.9)
    assert is_clearly_ahead(best, latest, 1)
    surer = {site: one.model_copy(update={"errors": 20}) for site, one in latest.items()}
    assert not is_clearly_ahead(best, surer, 1)
    luckier = {site: one.model_copy(update={"errors": 24}) for site, one in latest.items()}
    assert is_clearly_ahead(best, luckier, 1)


def test_figures_on_other_data_are_not_compared():
    assert is_ahead(judged(0.1, 0.1, 0.1), judged(0.9, 0.9, 0.9))
    assert not is_ahead(judged(0.1, 0.1, 0.1), judged(0.9, 0.9, 0.9, data_mark="new"))


@pytest.mark.parametrize("blur", [0.1, 0.3, 0.6])
def test_chance_seldom_prefers_a_worse_model(blur):
    random, clear = np.random.default_rng(0), 0
    for _ in range(200):
        truth = random.normal(size=(5, 30))
        labels = (random.logistic(size=truth.shape) < truth).astype(int)
        rounds = []
        for logits in (truth + blur * random.normal(size=truth.shape), truth):
            second = 1 / (1 + np.exp(-logits))
            pairs = zip(np.stack([1 - second, second], axis=2), labels, strict=True)
            rounds.append(judged(*(log_losses(*pair).mean() for pair in pairs), samples=30))
        clear += is_clearly_ahead(*rounds, 1)
    assert clear <= 10
