"""From a model's answers on the exam to a site's score, under either rule."""

from typing import NamedTuple

import numpy as np

from contribution_service.scoring.skill import (
    accuracies,
    class_scores,
    examinable_shares,
    skills_knowing,
    spread,
    weighted_skill,
    weighted_sum,
)
from fedcore.messages.scoring import ClassResult, Finding, SiteScore
from fedcore.samples import Array

FEWEST_GENERATED = 10  # for a class; with fewer, its seed samples examine it
# However many samples are generated, together they count for as much as this many real ones.
GENERATED_WORTH = 200
INTERVAL_SIGMAS = 1.96
# A claim may raise the quality this far above what the audit model's own answers support.
CLAIM_TOLERANCE = 0.05
CONTRADICTING_ANSWERS = 0.2
UNPROVEN_MERIT = 0.1
# From this many times what luck gives, to that, a quality goes from counting little to in full.
PROVING_SIGMAS = (2.0, 3.0)
MOST_LUCK = 0.2  # on classes that lie far apart, luck alone can be perfect


class Answers(NamedTuple):
    logits: Array
    labels: Array


def basic_score(
    finding: Finding, seeds: Answers, generated: Answers, shares: Array, classes: list[str]
) -> SiteScore:
    """The published score: Σ p[f] · accuracy[f] on the generated samples."""
    accuracy = _blend(accuracies(*seeds), accuracies(*generated), generated, seed_weight=0.0)
    shares = examinable_shares(shares, accuracy)
    if not shares.any():
        return _unexamined(finding)
    quality = weighted_sum(accuracy, shares)
    real = np.maximum(np.bincount(seeds.labels, minlength=len(classes)), 1)
    error = float(np.sqrt(np.nansum(shares**2 * accuracy * (1 - accuracy) / real)))
    skill = np.full(len(classes), np.nan)
    return _score(
        finding, quality, error, _results(classes, shares, accuracy, skill), merit=quality
    )


def audited_score(
    finding: Finding,
    seeds: Answers,
    generated: Answers,
    claimed: Array,
    classes: list[str],
    lucky_skills: Array,
) -> SiteScore:
    """Σ p[f] · skill[f] of the audit model, with the claimed shares held against its answers.

    Each row of `lucky_skills` is that of an untrained model. On a table, an arbitrary function can
    rank a class well by accident, and so can a model of random labels.
    """
    if not len(seeds.labels):
        return _unexamined(finding)
    answers = np.concatenate([seeds.logits, generated.logits]).argmax(axis=1)
    shown = np.bincount(answers, minlength=len(classes)) / len(answers)
    sharpness, known = spread(seeds.logits), claimed + shown > 0
    on_seeds, on_generated = (
        skills_knowing(class_scores(part.logits, sharpness), part.labels, known)
        for part in (seeds, generated)
    )
    seed_weight = len(seeds.labels) / (len(seeds.labels) + GENERATED_WORTH)
    skill = _blend(on_seeds.values, on_generated.values, generated, seed_weight)
    accuracy = _blend(accuracies(*seeds), accuracies(*generated), generated, seed_weight)
    if not examinable_shares(claimed, skill).any():
        return _unexamined(finding)

    shares, doubted = believed_shares(claimed, shown, skill)
    quality, error = weighted_sum(skill, shares), weighted_skill(on_seeds, shares)[1]
    notes = [
        "Its audit model knows classes that it does not claim, so its claim is not believed."
    ] * doubted
    luck = np.sqrt(np.mean([weighted_sum(lucky, shares) ** 2 for lucky in lucky_skills]))
    merit, sigmas = max(quality, 0.0), quality / max(error, min(luck, MOST_LUCK))
    # A model that saw one class ranks the others by accident, however well that turns out.
    if np.count_nonzero(shown) < 2:
        quality = merit = 0.0
        notes.append("Its audit model cannot be told from guessing, so it gets no weight.")
    elif sigmas < PROVING_SIGMAS[1]:
        merit *= float(np.interp(sigmas, PROVING_SIGMAS, (UNPROVEN_MERIT, 1)))
        notes.append(
            "Its audit model cannot clearly be told from guessing, so it gets less weight."
        )
    score = _score(finding, quality, error, _results(classes, shares, accuracy, skill), merit)
    return score.model_copy(update={"note": " ".join(notes), "shares_doubted": doubted})


def believed_shares(claimed: Array, shown: Array, skill: Array) -> tuple[Array, bool]:
    """The label shares to score by, and whether the claim is plainly false.

    `shown` is how often the audit model gives each answer. It never names a class that it has
    not seen, and seldom one that it has barely seen.
    """
    contradicted = bool(shown[claimed == 0].sum() > CONTRADICTING_ANSWERS)
    claimed, shown = examinable_shares(claimed, skill), examinable_shares(shown, skill)
    by_claim, by_answers = weighted_sum(skill, claimed), weighted_sum(skill, shown)
    allowed = 0.0 if contradicted else CLAIM_TOLERANCE * abs(by_answers)
    if by_claim - by_answers <= allowed or not shown.any():
        return claimed, contradicted
    trust = allowed / (by_claim - by_answers)
    return trust * claimed + (1 - trust) * shown, contradicted


def _blend(on_seeds: Array, on_generated: Array, generated: Answers, seed_weight: float) -> Array:
    enough = np.bincount(generated.labels, minlength=len(on_seeds)) >= FEWEST_GENERATED
    usable = enough & ~np.isnan(on_generated)
    # A site that supplied every seed of a class is examined on the generated samples alone.
    both = np.where(
        np.isnan(on_seeds), on_generated, seed_weight * on_seeds + (1 - seed_weight) * on_generated
    )
    return np.where(usable, both, on_seeds)


def _score(
    finding: Finding, quality: float, error: float, results: list[ClassResult], merit: float
) -> SiteScore:
    return SiteScore(
        finding=finding,
        examined=True,
        quality=min(quality, 1.0),
        quality_low=max(quality - INTERVAL_SIGMAS * error, -1.0),
        quality_high=min(quality + INTERVAL_SIGMAS * error, 1.0),
        merit=merit if finding.fault == "none" else 0.0,
        classes=results,
    )


def _unexamined(finding: Finding) -> SiteScore:
    note = "It supplied all the seed samples of its classes, so nothing could examine it."
    return SiteScore(finding=finding, note=note)


def _results(classes: list[str], shares: Array, accuracy: Array, skill: Array) -> list[ClassResult]:
    def known(value: float) -> float | None:
        return None if np.isnan(value) else float(value)

    return [
        ClassResult(
            name=name, share=float(shares[f]), accuracy=known(accuracy[f]), skill=known(skill[f])
        )
        for f, name in enumerate(classes)
    ]
