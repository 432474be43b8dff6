import numpy as np
import pytest

from fedcore.evaluation.figures import exact_figures
from fedcore.holdout.comparison import gain_of

MODEL = "0" * 64


def answers(count, random):
    """Of a good model and a blurred one, and the labels."""
    truth = random.normal(-1, 1.5, count)
    labels = (random.logistic(size=count) < truth).astype(int)
    seconds = [1 / (1 + np.exp(-one)) for one in (truth, truth + random.normal(size=count))]
    return *(np.stack([1 - second, second], axis=1) for second in seconds), labels


def test_the_figures_are_those_of_evaluate():
    joint, alone, labels = answers(3000, np.random.default_rng(0))
    gain = gain_of(MODEL, joint, alone, labels)
    for name in ("auc", "accuracy", "log_loss"):
        one = getattr(gain, name)
        expected = [getattr(exact_figures(model, labels), name) for model in (joint, alone)]
        assert [one.joint, one.alone] == pytest.approx(expected)
    assert gain.verdict == "the joint model is better"
    assert gain_of(MODEL, alone, joint, labels).verdict == "training alone is better"


@pytest.mark.parametrize("count", [40, 300])
def test_the_intervals_hold_the_true_difference_19_times_in_20(count):
    random = np.random.default_rng(1)
    truth = gain_of(MODEL, *answers(100_000, random)).comparisons
    gains = [gain_of(MODEL, *answers(count, random)).comparisons for _ in range(300)]
    for name, true in truth.items():
        drawn = [gain[name] for gain in gains if name in gain]
        assert 0.9 < np.mean([one.low <= true.difference <= one.high for one in drawn]) < 0.995


def test_a_holdout_of_one_class_has_no_auc_and_agreement_proves_nothing():
    sure = np.tile([0.9, 0.1], (20, 1))
    gain = gain_of(MODEL, sure, sure, np.zeros(20, int))
    assert (gain.auc, gain.verdict) == (None, "too close to tell")
    assert gain.accuracy.low < -0.1
