"""Labels for the generated samples, from the models that do best on the real seeds.

A seed's one label says little where classes overlap. Together, good models know the probability
of each class, and a ranking can be judged against that far more exactly.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from contribution_service.scoring.skill import (
    balanced_skills,
    balanced_values,
    class_scores,
    one_hot,
    spread,
    weighted_skill,
)
from fedcore.evaluation.probabilities import softmax
from fedcore.row_blocks import row_blocks
from fedcore.samples import Array

MOST_MEMBERS = 16
MOST_VOTES = 32_000_000  # the members' logits on the generated samples are all held at once
# A model that trails the best by this many standard errors counts 1/e as much.
TRAILING_SIGMAS = 2.0
SHARPNESS = 4.0  # the spread of the labels' logits, if all the members agree


class SeedResult(NamedTuple):
    """A model's mean skill over all classes on the real seeds, and its standard error."""

    skill: float
    error: float
    by_class: Array
    site: str = ""  # none for the joint model


class Member(NamedTuple):
    position: int  # among the results that it was chosen from
    weight: float
    result: SeedResult


class SoftLabels(NamedTuple):
    """`probabilities[i, f]` is that of generated sample i being of class f.

    Models agree with one another more than with the truth, and generated samples are not quite
    as hard as real ones. `scale[f]` undoes both: it is the members' own skill on the real seeds
    over their skill on these labels. `answers` keeps each member's logits by site, so that its
    model need not run again.
    """

    probabilities: Array
    scale: Array
    answers: Mapping[str, Array] = {}

    def take(self, rows: Array) -> "SoftLabels":
        """`rows` are in order."""
        is_all = len(rows) == len(self.probabilities)
        return SoftLabels(self.probabilities if is_all else self.probabilities[rows], self.scale)

    def skills(self, scores: Array, known: Array) -> Array:
        found = balanced_values(scores, self.probabilities, known)
        scaled: Array = np.clip(self.scale * found, -1, 1)
        return scaled


def seed_result(logits: Array, labels: Array, site: str = "") -> SeedResult:
    classes = logits.shape[1]
    found = balanced_skills(class_scores(logits, spread(logits)), one_hot(labels, classes))
    return SeedResult(*weighted_skill(found, np.ones(classes)), found.values, site)


def choose_members(results: Sequence[SeedResult | None], generated: int = 1) -> list[Member]:
    """The real seeds alone choose, so neither a site's size nor a majority has any say."""
    useful = [(place, found) for place, found in enumerate(results) if found and found.skill > 0]
    ranked = sorted(useful, key=lambda entry: -entry[1].skill)[:MOST_MEMBERS]
    if not ranked:
        return []
    best = ranked[0][1]
    ranked = ranked[: MOST_VOTES // max(generated * len(best.by_class), 1)]
    unit = TRAILING_SIGMAS * best.error
    return [
        Member(place, float(np.exp((found.skill - best.skill) / unit)), found)
        for place, found in ranked
    ]


def soft_labels(members: Sequence[Member], answers: Sequence[Array | None]) -> SoftLabels | None:
    """`answers` has each member's logits on the generated samples, where it gave any."""
    voters = [
        (member, logits)
        for member, logits in zip(members, answers, strict=True)
        if logits is not None
    ]
    if not voters:
        return None
    weights = np.array([member.weight for member, _ in voters])
    spreads = [spread(logits) for _, logits in voters]
    probabilities = np.empty(voters[0][1].shape)
    for rows in row_blocks(probabilities):
        votes = sum(
            member.weight * class_scores(logits[rows], usual)
            for (member, logits), usual in zip(voters, spreads, strict=True)
        )
        probabilities[rows] = softmax(SHARPNESS * votes / weights.sum())
    on_seeds = weights @ [_steadied(member.result.by_class) for member, _ in voters]
    on_labels = weights @ [
        _steadied(balanced_values(class_scores(logits, usual), probabilities))
        for (_, logits), usual in zip(voters, spreads, strict=True)
    ]
    if not (on_labels > 0).all():
        return None
    by_site = {member.result.site: logits for member, logits in voters}
    return SoftLabels(probabilities, on_seeds / on_labels, by_site)


def _steadied(by_class: Array) -> Array:
    """Halfway to the mean of all classes, since one class has few seeds."""
    mean = float(np.nanmean(by_class))
    steadied: Array = (np.nan_to_num(by_class, nan=mean) + mean) / 2
    return steadied
