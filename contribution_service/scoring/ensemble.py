"""Labels for the generated samples, from the models that do best on the real seeds.

A seed's one label says little where classes overlap. Together, good models know the probability
of each class, and a ranking can be judged against that far more exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from contribution_service.scoring.skill import (
    balanced_skills,
    class_scores,
    log_softmax,
    one_hot,
    spread,
    weighted_skill,
    weighted_sum,
)
from fedcore.samples import Array

MOST_MEMBERS = 16
# A model that trails the best by this many standard errors counts 1/e as much.
TRAILING_SIGMAS = 2.0
SHARPNESS = 4.0  # the spread of the labels' logits, if all the members agree


class SeedResult(NamedTuple):
    """A model's mean skill over all classes on the real seeds, and its standard error."""

    skill: float
    error: float


class Member(NamedTuple):
    position: int  # among the results that it was chosen from
    weight: float
    skill: float


class SoftLabels(NamedTuple):
    """`probabilities[i, f]` is that of generated sample i being of class f.

    Models agree with one another more than with the truth, and generated samples are not quite
    as hard as real ones. `scale` undoes both: with it, the members' own mean skill on these
    labels is what the real seeds gave them.
    """

    probabilities: Array
    scale: float

    def take(self, rows: Array) -> "SoftLabels":
        return SoftLabels(self.probabilities[rows], self.scale)

    def skills(self, scores: Array, known: Array) -> Array:
        found = balanced_skills(scores, self.probabilities, known).values
        return np.clip(self.scale * found, -1, 1)


def seed_result(logits: Array, labels: Array) -> SeedResult:
    classes = logits.shape[1]
    found = balanced_skills(class_scores(logits, spread(logits)), one_hot(labels, classes))
    return SeedResult(*weighted_skill(found, np.ones(classes)))


def choose_members(results: Sequence[SeedResult | None]) -> list[Member]:
    """The real seeds alone choose, so neither a site's size nor a majority has any say."""
    useful = [(place, found) for place, found in enumerate(results) if found and found.skill > 0]
    ranked = sorted(useful, key=lambda entry: -entry[1].skill)[:MOST_MEMBERS]
    if not ranked:
        return []
    best = ranked[0][1]
    unit = TRAILING_SIGMAS * best.error
    return [
        Member(place, float(np.exp((found.skill - best.skill) / unit)), found.skill)
        for place, found in ranked
    ]


def soft_labels(members: Sequence[Member], answers: Sequence[Array | None]) -> SoftLabels | None:
    """`answers` has each member's logits on the generated samples, where it gave any."""
    voters = [
        (member, class_scores(logits, spread(logits)))
        for member, logits in zip(members, answers, strict=True)
        if logits is not None
    ]
    if not voters:
        return None
    weights, scores = np.array([member.weight for member, _ in voters]), [s for _, s in voters]
    votes = sum(weight * score for weight, score in zip(weights, scores, strict=True))
    probabilities = np.exp(log_softmax(SHARPNESS * votes / weights.sum()))
    alike = np.ones(probabilities.shape[1])
    on_seeds = weights @ [member.skill for member, _ in voters]
    on_labels = weights @ [
        weighted_sum(balanced_skills(score, probabilities).values, alike) for score in scores
    ]
    return SoftLabels(probabilities, float(on_seeds / on_labels)) if on_labels > 0 else None
