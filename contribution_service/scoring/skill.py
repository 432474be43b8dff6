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
    values, influence = np.full(scores.shape[1], np.nan), np.zeros(scores.shape)
    for label in np.unique(labels):
        is_member = labels == label
        members, others = scores[is_member, label], scores[~is_member, label]
        if len(others):
            beats, beaten = _share_below(members, others), 1 - _share_below(others, members)
            auc = beats.mean()
            values[label] = 2 * auc - 1
            influence[is_member, label] = 2 * (beats - auc) / len(members)
            influence[~is_member, label] = 2 * (beaten - auc) / len(others)
    return Skills(values, influence)


def skills_of(logits: Array, labels: Array) -> Skills:
    return skills(class_scores(logits, spread(logits)), labels)


def skills_knowing(scores: Array, labels: Array, known: Array) -> Skills:
    """The mean of the skill against all classes, and that against the `known` ones alone.

    Against all alone, a site with only cats and dogs fails for how it ranks trucks. Against the
    known alone, a site would gain by dropping a hard class.
    """
    overall, rows = skills(scores, labels), known[labels]
    if rows.all():
        return overall
    within = skills(scores[rows], labels[rows])
    weight = np.where(np.isnan(within.values), 0.0, 0.5)
    influence = (1 - weight) * overall.influence
    influence[rows] += weight * within.influence
    return Skills((1 - weight) * overall.values + weight * np.nan_to_num(within.values), influence)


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


def _share_below(values: Array, among: Array) -> Array:
    """Ties count half."""
    ordered = np.sort(among)
    below = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    return below / (2 * len(among))
