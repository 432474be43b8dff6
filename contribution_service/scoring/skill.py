"""How well a model knows each class."""

from typing import NamedTuple

import numpy as np

from fedcore.samples import Array


class Skills(NamedTuple):
    """`values[f]` is 2·AUC − 1, or NaN where the samples cannot tell.

    `influence[i, f]` is how far sample i moves it (DeLong's method), and gives the intervals.
    """

    values: Array
    influence: Array


def spread(logits: Array) -> float:
    """How much the answers vary from sample to sample."""
    contrasts = logits - logits.mean(axis=1, keepdims=True)
    return float(np.sqrt(contrasts.var(axis=0, dtype=np.float64).mean()))


def class_scores(logits: Array, logit_spread: float) -> Array:
    """Log probabilities at a standard sharpness, so scaling the last layer changes nothing."""
    return log_softmax(logits.astype(np.float64) / max(logit_spread, 1e-12))


def log_softmax(logits: Array) -> Array:
    shifted: Array = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def skills(scores: Array, labels: Array) -> Skills:
    """How reliably each class's score ranks samples of that class above the others."""
    members = one_hot(labels, scores.shape[1])
    return _ranking_skills(scores, members, 1 - members)


def balanced_skills(scores: Array, membership: Array, known: Array | None = None) -> Skills:
    """Skills for which all the other classes count alike, whatever the exam's mix of classes.

    `membership[i, f]` is the probability that sample i is of class f. With `known`, a skill is the
    mean of that against all classes, and that against the known ones alone. Against all alone, a
    site with only cats and dogs fails for how it ranks trucks. Against the known alone, a site
    would gain by dropping a hard class.
    """
    members = membership / np.maximum(membership.sum(axis=0), 1e-12)

    def among(held: Array) -> Skills:
        return _ranking_skills(scores, held, held.sum(axis=1, keepdims=True) - held)

    overall = among(members)
    if known is None or known.all():
        return overall
    within = among(members * known)
    weight = np.where(np.isnan(within.values), 0.0, 0.5)
    return Skills(
        (1 - weight) * overall.values + weight * np.nan_to_num(within.values),
        (1 - weight) * overall.influence + weight * within.influence,
    )


def one_hot(labels: Array, classes: int) -> Array:
    return np.equal.outer(labels, np.arange(classes)).astype(float)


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


def _ranking_skills(scores: Array, members: Array, others: Array) -> Skills:
    """For class f, sample i is `members[i, f]` of a member and `others[i, f]` of a non-member."""
    values, influence = np.full(scores.shape[1], np.nan), np.zeros(scores.shape)
    for label in np.flatnonzero(members.any(axis=0) & others.any(axis=0)):
        ranks = np.unique(scores[:, label], return_inverse=True)[1]
        inside, outside = members[:, label], others[:, label]
        beats, beaten = _share_below(ranks, outside), 1 - _share_below(ranks, inside)
        auc = inside @ beats / inside.sum()
        values[label] = 2 * auc - 1
        influence[:, label] = 2 * (
            (beats - auc) * inside / inside.sum() + (beaten - auc) * outside / outside.sum()
        )
    return Skills(values, influence)


def _share_below(ranks: Array, weights: Array) -> Array:
    """For each sample, the share of the weight that has a lower rank. Ties count half."""
    at_rank = np.bincount(ranks, weights)
    shares: Array = (at_rank.cumsum() - at_rank / 2)[ranks] / at_rank.sum()
    return shares
