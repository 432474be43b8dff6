import numpy as np
import pytest
from pydantic import ValidationError
from sklearn import metrics
from sklearn.calibration import calibration_curve

from fedcore.evaluation.figures import Figures, exact_figures, figures_of
from fedcore.evaluation.probabilities import decide, true_probabilities
from fedcore.evaluation.sums import Sums, add_up, sum_up
from fedcore.rpc.messages import from_message, to_message
from fedcore.stubs import evaluation_pb2 as wire


def answers(classes, count, seed=1, signal=1.5):
    """The logits of an ideal network with no prior, for classes that are unequally common."""
    random = np.random.default_rng(seed)
    shares = np.geomspace(4, 1, classes) / np.geomspace(4, 1, classes).sum()
    labels = np.append(np.arange(classes), random.choice(classes, count - classes, p=shares))
    logits = signal * (random.normal(size=(count, classes)) + signal * np.eye(classes)[labels])
    return true_probabilities(logits, shares.tolist(), balanced=True), labels, shares


@pytest.mark.parametrize("classes", [2, 3, 12])
def test_figures_agree_with_scikit_learn(classes):
    probabilities, labels, _ = answers(classes, 2000)
    probabilities[1000:] = probabilities[:1000]  # ties
    figures, likeliest = exact_figures(probabilities, labels), probabilities.argmax(axis=1)
    scores = probabilities[:, 1] if classes == 2 else probabilities
    expected = {
        "samples": 2000,
        "accuracy": metrics.accuracy_score(labels, likeliest),
        "majority_accuracy": np.mean(labels == 0),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, likeliest),
        "auc": metrics.roc_auc_score(labels, scores, multi_class="ovr"),
        "log_loss": metrics.log_loss(labels, probabilities),
        "brier": metrics.brier_score_loss(labels, scores),
    }
    assert figures.model_dump(include=set(expected)) == pytest.approx(expected, abs=1e-9)
    forecasts = (labels, scores) if classes == 2 else (labels == likeliest, scores.max(axis=1))
    rates, means = calibration_curve(*forecasts, n_bins=10)
    assert [one.rate for one in figures.calibration] == pytest.approx(rates)
    assert [one.mean_probability for one in figures.calibration] == pytest.approx(means)
    sizes = [one.samples for one in figures.calibration]
    assert figures.calibration_error == pytest.approx(np.average(abs(rates - means), weights=sizes))


@pytest.mark.parametrize(("classes", "error"), [(2, 0.001), (10, 0.001), (1000, 0.02)])
def test_the_sums_of_sites_give_the_figures_of_their_pooled_samples(classes, error):
    probabilities, labels, _ = answers(classes, 1500)
    sites = np.split(np.argsort(labels), [0, 1, 700])  # one is empty, and the others unlike
    sent = [to_message(sum_up(probabilities[rows], labels[rows]), wire.Sums) for rows in sites]
    assert max(message.ByteSize() for message in sent) < 40_000
    added = figures_of(add_up(from_message(message, Sums) for message in sent))
    pooled = exact_figures(probabilities, labels)
    assert added.auc == pytest.approx(pooled.auc, abs=error)
    rest = {"auc", "calibration"}
    assert added.model_dump(exclude=rest) == pytest.approx(pooled.model_dump(exclude=rest))
    assert from_message(to_message(added, wire.Figures), Figures) == added


def test_one_class_has_no_auc_and_certain_mistakes_a_finite_loss():
    figures = exact_figures(np.float32([[1, 0], [1, 0]]), np.array([1, 1]))
    assert (figures.auc, figures.accuracy, figures.brier) == (None, 0, 1)
    assert figures.log_loss == pytest.approx(36.04, abs=0.01)


@pytest.mark.parametrize(
    "lie",
    [
        {"samples": [10**6, 10**6]},
        {"samples": [50]},
        {"correct": [50, 50]},
        {"correct": [1, 1, 1]},
        {"probability": [51.0, 0.0]},
        {"log_loss": 1e9},
        {"log_loss": -1.0},
        {"brier": float("nan")},
        {"own_scores": [1] * 128},
        {"other_scores": [0] * 128},
        {"came_true": [50] * 10},
        {"forecasts": [50] * 10},
    ],
)
def test_sums_that_no_samples_could_give_are_refused(lie):
    honest = sum_up(*answers(2, 50)[:2]).model_dump()
    with pytest.raises(ValidationError):
        Sums(**honest | lie)


def test_the_class_shares_make_probabilities_true_and_the_balanced_decision_undoes_them():
    probabilities, labels, shares = answers(3, 20_000)
    assert probabilities.mean(axis=0) == pytest.approx(shares, abs=0.01)
    logits = np.log(probabilities)
    for same in (
        true_probabilities(logits, shares, balanced=False),
        true_probabilities(logits, [], balanced=True),
    ):
        assert np.allclose(same, probabilities)
    likeliest, balanced = (
        exact_figures(probabilities, labels, decide(probabilities, shares, decision))
        for decision in ("likeliest", "balanced")
    )
    assert likeliest.calibration_error < 0.01
    assert likeliest.accuracy > balanced.accuracy + 0.01
    assert balanced.balanced_accuracy > likeliest.balanced_accuracy + 0.01
