"""One site's model sits the exam."""

from typing import NamedTuple

import numpy as np

from contribution_service.runner import ModelRunner, recalibrate
from contribution_service.scoring.exam import ExamSamples
from contribution_service.scoring.quality import Answers, audited_score, basic_score
from contribution_service.scoring.skill import skills_of
from contribution_service.screening.screen import Baseline, Inspection, inspect
from fedcore.messages.scoring import Finding, SiteScore, Submission
from fedcore.models.tensors import Tensors
from fedcore.samples import Array, Samples
from fedcore.training.loop import predict_logits


class Exam(NamedTuple):
    classes: list[str]
    seeds: ExamSamples
    generated: ExamSamples


def grade_upload(
    runner: ModelRunner, exam: Exam, submission: Submission, model: Tensors
) -> SiteScore:
    """The basic rule."""
    answers = _sit(runner, exam, submission.site, model, recalibrated=False)
    if not answers:
        return _not_numbers(submission)
    return basic_score(Finding(site=submission.site), *answers, _shares(submission), exam.classes)


def grade_audit(
    runner: ModelRunner,
    exam: Exam,
    baseline: Baseline,
    lucky_skills: Array,
    submission: Submission,
    model: Tensors,
) -> tuple[Inspection, SiteScore]:
    inspection = inspect(runner, baseline, submission, model)
    finding = inspection.finding
    if finding.fault not in ("none", "harmful"):
        return inspection, SiteScore(finding=finding)
    answers = _sit(runner, exam, submission.site, model, recalibrated=True)
    if not answers:
        return inspection, _not_numbers(submission)
    shares = _shares(submission)
    return inspection, audited_score(finding, *answers, shares, exam.classes, lucky_skills)


def untrained_skills(runner: ModelRunner, seeds: Samples, model: Tensors) -> Array:
    return skills_of(runner.recalibrated_answer(model, seeds.features), seeds.labels).values


def _sit(
    runner: ModelRunner, exam: Exam, site: str, model: Tensors, *, recalibrated: bool
) -> tuple[Answers, Answers] | None:
    """The answers on the seeds and on the generated samples, if all are numbers."""
    network = runner.load(model)
    parts = [part.samples.take(part.for_site(site)) for part in (exam.seeds, exam.generated)]
    # The seeds come first, since they set the statistics for the rest.
    ways = (recalibrate if recalibrated else predict_logits, predict_logits)
    empty = np.empty((0, len(exam.classes)))
    seeds, drawn = (
        Answers(answer(network, part.features) if len(part) else empty, part.labels)
        for answer, part in zip(ways, parts, strict=True)
    )
    return (
        (seeds, drawn) if all(np.isfinite(part.logits).all() for part in (seeds, drawn)) else None
    )


def _shares(submission: Submission) -> Array:
    shares: Array = np.array(submission.label_counts) / sum(submission.label_counts)
    return shares


def _not_numbers(submission: Submission) -> SiteScore:
    detail = "gave answers that are not numbers"
    return SiteScore(finding=Finding(site=submission.site, fault="invalid", detail=detail))
