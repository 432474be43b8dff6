import numpy as np
import pytest

from contribution_service.valuation.learning_curve import (
    HALFWAY_ROWS,
    LEAST_SEPARATION,
    LearningCurve,
    evidence,
    halfway_rows,
)

CURVE = LearningCurve(np.array([0.5, 0.25, 0.25]), halfway_rows=20)


def gain(*sites):
    totals = sum(evidence(np.array(rows, float), agreement) for rows, agreement in sites)
    return CURVE.gain(totals[None])[0]


@pytest.mark.parametrize(
    ("rows", "agreement", "accuracy"),
    [
        ([0, 0, 0], 1, 1 / 3),
        ([1e9, 1e9, 1e9], 1, 1),
        ([20, 20, 20], 1, 2 / 3),
        ([80, 80, 80], 0.5, 2 / 3),
        ([1e9, 1e9, 0], 1, 3 / 4),
        ([0, 1e9, 0], 1, 1 / 3),
        ([1e9, 1e9, 1e9], 0, 1 / 3),
        ([1e9, 1e9, 1e9], -1, 1 / 3),
    ],
)
def test_the_accuracy_of_one_site(rows, agreement, accuracy):
    assert gain((rows, agreement)) == pytest.approx(accuracy - 1 / 3, abs=1e-6)


def test_guessed_labels_dilute_and_opposite_labels_cancel():
    clean = ([40, 40, 40], 1)
    assert gain(clean, ([40, 40, 40], 0)) == pytest.approx(gain(([20, 20, 20], 1)))
    assert gain(clean, ([40, 40, 40], -1)) == pytest.approx(0)


@pytest.mark.parametrize(("distance", "separation"), [(3, 3), (1, 1), (0, LEAST_SEPARATION)])
def test_classes_that_lie_further_apart_need_fewer_rows(distance, separation):
    labels = np.arange(400) % 2
    features = np.random.default_rng(0).standard_normal((400, 24))
    features[:, 0] += distance * (2 * labels - 1)
    assert halfway_rows(features, labels) == pytest.approx(HALFWAY_ROWS / separation, rel=0.15)
