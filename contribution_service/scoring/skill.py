"""How well a model knows each class.

With many classes, an array of samples by classes is large. Work on one goes by blocks of rows, or
class by class, so that no temporary is as large.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedcore.row_blocks import row_blocks
from fedcore.samples import Array


class Skills(NamedTuple):
    """`values[f]` is 2·AUC − 1, or NaN where the samples cannot tell.

    `influence[i, f]` is how far sample i moves it (DeLong's method), and gives the intervals.
    """

    values: Array
    influence: Array


def spread(logits: Array) -> float:
    """How much the answers vary from sample to sample."""
    levels, blocks = logits.mean(axis=1, keepdims=True), row_blocks(logits)
    sums = sum((logits[rows] - levels[rows]).sum(axis=0, dtype=np.float64) for rows in blocks)
    means = sums / len(logits)
    squares = sum(np.square(logits[rows] - levels[rows] - means).sum() for rows in blocks)
    return float(np.sqrt(squares / logits.size))


def class_scores(logits: Array, logit_spread: float) -> Array:
    """Log probabilities at a standard sharpness, so scaling the last layer changes nothing."""
    scores = logits.astype(np.float64)
    for rows in row_blocks(scores):
        scores[rows] = log_softmax(scores[rows] / max(logit_spread, 1e-12))
    return scores


def log_softmax(logits: Array) -> Array:
    shifted: Array = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def skills(scores: Array, labels: Array) -> Skills:
    """How reliably each class's score ranks samples of that class above the others."""
    classes = scores.shape[1]
    return _gathered(scores, _by_class(scores, one_hot(labels, classes), [np.ones(classes)]))


def balanced_skills(scores: Array, membership: Array, known: Array | None = None) -> Skills:
    """Skills for which all the other classes count alike, whatever the exam's mix of classes.

    `membership[i, f]` is the probability that sample i is of class f. With `known`, a skill is the
    mean of that against all classes, and that against the known ones alone. Against all alone, a
    site with only cats and dogs fails for how it ranks trucks. Against the known alone, a site
    would gain by dropping a hard class.
    """
    return _gathered(scores, _by_class(scores, membership, _balances(membership, known)))


def balanced_values(scores: Array, membership: Array, known: Array | None = None) -> Array:
    """The values of `balanced_skills`, without the memory that its intervals take."""
    found = _by_class(scores, membership, _balances(membership, known))
    return np.array([value for value, _ in found])


def one_hot(labels: Array, classes: int) -> Array:
    return np.asarray(np.equal.outer(labels, np.arange(classes)))


def accuracies(logits: Array, labels: Array) -> Array:
    """NaN for a class without samples."""
    classes = logits.shape[1]
    right = np.bincount(labels, logits.argmax(axis=1) == labels, minlength=classes)
    counts = np.bincount(labels, minlength=classes)
    return np.where(counts > 0, right / np.maximum(counts, 1), np.nan)


def examinable_shares(shares: Array, results: Array) -> Array:
    """A class that could not be examined is left out, never counted as failed."""
    kept = np.where(np.isnan(results), 0.0, shares)
    return kept / kept.sum() if kept.any() else kept


def weighted_sum(results: Array, shares: Array) -> float:
    """Σ p[f] · result[f]."""
    return float(examinable_shares(shares, results) @ np.nan_to_num(results))


def weighted_skill(found: Skills, shares: Array) -> tuple[float, float]:
    """Σ p[f] · skill[f], and its standard error. A perfect result is still one sample uncertain."""
    moves = found.influence @ examinable_shares(shares, found.values)
    return weighted_sum(found.values, shares), float(
        np.hypot(np.linalg.norm(moves), 1 / max(len(moves), 1))
    )


def _balances(membership: Array, known: Array | None) -> list[Array]:
    """Weights that make all classes count alike, and those that make the known ones alone."""
    weights = 1 / np.maximum(membership.sum(axis=0), 1e-12)
    return [weights] if known is None or known.all() else [weights, weights * known]


def _gathered(scores: Array, by_class: Iterator[tuple[float, Array]]) -> Skills:
    found = Skills(np.empty(scores.shape[1]), np.empty(scores.shape, order="F"))
    for label, (value, influence) in enumerate(by_class):
        found.values[label], found.influence[:, label] = value, influence
    return found


def _by_class(
    scores: Array, membership: Array, class_weights: list[Array]
) -> Iterator[tuple[float, Array]]:
    """Each class's value and influence: the mean over those weightings that can tell."""
    totals = [np.einsum("if,f->i", membership, weights) for weights in class_weights]
    for label in range(scores.shape[1]):
        ranks = np.unique(scores[:, label], return_inverse=True)[1]
        found = []
        for weights, total in zip(class_weights, totals, strict=True):
            inside = membership[:, label] * weights[label]
            if inside.any() and (outside := total - inside).any():
                found.append(_ranking_skill(ranks, inside, outside))
        values, influences = zip(*found or [(np.nan, np.zeros(len(ranks)))], strict=True)
        yield sum(values) / len(values), np.mean(influences, axis=0)


def _ranking_skill(ranks: Array, inside: Array, outside: Array) -> tuple[float, Array]:
    """Sample i is `inside[i]` of a member and `outside[i]` of a non-member."""
    beats, beaten = _share_below(ranks, outside), 1 - _share_below(ranks, inside)
    auc = inside @ beats / inside.sum()
    moves = (beats - auc) * inside / inside.sum() + (beaten - auc) * outside / outside.sum()
    return 2 * auc - 1, 2 * moves


def _share_below(ranks: Array, weights: Array) -> Array:
    """For each sample, the share of the weight that has a lower rank. Ties count half."""
    at_rank = np.bincount(ranks, weights)
    shares: Array = (at_rank.cumsum() - at_rank / 2)[ranks] / at_rank.sum()
    return shares
