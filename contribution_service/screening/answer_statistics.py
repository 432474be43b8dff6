"""What a model's answers on the seed samples give away."""

from typing import NamedTuple

import numpy as np
import scipy  # loads each part on first use

from contribution_service.scoring.skill import (
    Skills,
    class_scores,
    log_softmax,
    skills,
    skills_of,
    spread,
    weighted_skill,
)
from fedcore.models.tensors import Tensors
from fedcore.samples import Array

SIGMAS_IN_EACH_HALF = 2.5
RELABELLED_ADVANTAGE = 1.5
SKILL_LEFT_IN_A_WRECK = 0.15
SHARE_OF_PROVEN_SKILL = 0.7
CONVERGED_LOSS = 0.01
SMALLEST_HOLDING = 0.1  # of the mean count of a class


class Scope(NamedTuple):
    """The seeds and the classes on which a site's upload is judged."""

    rows: Array
    classes: Array
    labels: Array
    shares: Array

    @classmethod
    def of(cls, labels: Array, counts: Array, *, believed: bool) -> "Scope":
        """Its own classes. An honest site takes a class that it lacks for the nearest that it has,
        which can look just like wrong labels. With one class, or a false claim, it is all of them.
        """
        choices = (counts >= SMALLEST_HOLDING * counts.mean(), counts > 0) if believed else ()
        held = next((held for held in choices if held.sum() > 1), counts >= 0)
        rows, classes = np.flatnonzero(held[labels]), np.flatnonzero(held)
        shares = counts[classes] if believed else np.ones(len(classes))
        return cls(rows, classes, np.searchsorted(classes, labels[rows]), shares)

    def within(self, logits: Array) -> Array:
        return np.asarray(logits[np.ix_(self.rows, self.classes)])


def variation(logits: Array) -> float:
    """How much the answers vary from sample to sample, as a share of their size."""
    return spread(logits) / max(float(np.abs(logits).max()), 1e-300)


def has_nothing_to_learn(logits: Array, labels: Array) -> bool:
    loss = -log_softmax(logits)[np.arange(len(labels)), labels].mean()
    return bool(loss < CONVERGED_LOSS)


def halves(labels: Array) -> tuple[Array, Array]:
    """The same seeds failing twice are one piece of evidence. Two halves that both fail are two."""
    by_class = np.argsort(labels, kind="stable")
    return by_class[::2], by_class[1::2]


def lead_of_wrong_labels(logits: Array, before: Array, labels: Array) -> float:
    """How far training moved the model to other labels, in standard errors.

    One half of the seeds picks the relabelling that fits best, and the other half tests it. An
    untrained network fits some wrong labelling too, so the change must also point there.
    """
    classes = logits.shape[1]
    now, change = _centred(logits), _centred(logits - before)
    first, second = halves(labels)
    least = np.inf
    for picking, testing in ((first, second), (second, first)):
        affinity = np.eye(classes)[labels[picking]].T @ now[picking]
        affinity /= np.maximum(np.bincount(labels[picking], minlength=classes), 1)[:, None]
        relabelling = _best_matching(affinity)
        truth = labels[testing]
        wrong = relabelling[truth]
        for scores in (now, change):
            least = min(least, _sigmas(scores[testing, wrong] - scores[testing, truth]))
        if least < SIGMAS_IN_EACH_HALF:
            break
        answers = now[testing].argmax(axis=1)
        if np.sum(answers == wrong) <= RELABELLED_ADVANTAGE * np.sum(answers == truth):
            return 0.0
    return least


def skill_lost(
    logits: Array, before: Array, labels: Array, shares: Array, proven_quality: float = 0.0
) -> float:
    """How much worse a model came back on the site's own classes, in standard errors.

    Noisy labels do some damage in good faith. So it counts only if hardly any skill is left, or
    far less than the site's audit has shown that its data teaches from nothing.
    """
    now, then = class_scores(logits, spread(logits)), class_scores(before, spread(before))
    sigmas = np.inf
    for half in halves(labels):
        had, had_error = weighted_skill(skills(then[half], labels[half]), shares)
        has, has_error = weighted_skill(skills(now[half], labels[half]), shares)
        least = max(SKILL_LEFT_IN_A_WRECK * had, SHARE_OF_PROVEN_SKILL * min(had, proven_quality))
        if not (had > SIGMAS_IN_EACH_HALF * had_error and has < least):
            return 0.0
        sigmas = min(sigmas, (had - has) / np.hypot(had_error, has_error))
    return sigmas


def gained_nothing(logits: Array, before: Array, labels: Array) -> bool:
    """A cheap sign that an update is worth a closer look: no skill at all, or clearly less."""
    everything = np.ones(logits.shape[1])
    has, error = weighted_skill(skills_of(logits, labels), everything)
    return (
        has < SIGMAS_IN_EACH_HALF * error or advantage(before, logits, labels) > SIGMAS_IN_EACH_HALF
    )


def variance_ratio(model: Tensors, reference: Tensors) -> float:
    """How many times larger a batch-norm layer expects its inputs than it does in `reference`."""
    ratios = [0.0]
    for variance in (name for name in model if name.endswith("running_var")):
        mean = variance.removesuffix("var") + "mean"
        expected = model[variance] + np.square(model[mean] - reference[mean], dtype=np.float64)
        ratios.append(expected.mean() / max(reference[variance].mean(dtype=np.float64), 1e-30))
    return float(max(ratios))


def advantage(logits: Array, rival: Array, labels: Array) -> float:
    """The lead in mean skill, in standard errors of the paired difference."""
    if len(labels) < 4 or not (np.isfinite(logits).all() and np.isfinite(rival).all()):
        return 0.0
    ours, theirs = skills_of(logits, labels), skills_of(rival, labels)
    difference = Skills(ours.values - theirs.values, ours.influence - theirs.influence)
    lead, error = weighted_skill(difference, np.ones(logits.shape[1]))
    return lead / error


def _best_matching(affinity: Array) -> Array:
    """An answer of its own for each class. Usually their favourites already differ."""
    favourites: Array = affinity.argmax(axis=1)
    if len(set(favourites)) == len(favourites):
        return favourites
    return scipy.optimize.linear_sum_assignment(affinity, maximize=True)[1]


def _centred(logits: Array) -> Array:
    """Without a liking for any class, which says what a site holds and not whether it is right."""
    centred: Array = logits - logits.mean(axis=1, keepdims=True)
    return centred - centred.mean(axis=0)  # type: ignore[no-any-return]


def _sigmas(differences: Array) -> float:
    if len(differences) < 4 or not differences.any():
        return 0.0
    error = differences.std(ddof=1) / np.sqrt(len(differences))
    return float(differences.mean() / max(error, 1e-12))
