"""Screens, scores and measures models. It keeps nothing that it cannot rebuild."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Protocol

import numpy as np

from contribution_service.exam import Questions, trace_sources
from contribution_service.preview import preview_exam
from contribution_service.quality import Answers, audited_score, basic_score
from contribution_service.runner import ModelRunner, recalibrate
from contribution_service.screen import Screen, with_copies
from contribution_service.skill import accuracies, skills_of
from fedcore.assessment import (
    ExamClass,
    ExamOrder,
    Finding,
    GanProgress,
    Measurement,
    Scores,
    Scoring,
    Screening,
    SiteScore,
    Submission,
)
from fedcore.data import load_samples
from fedcore.errors import InvalidInput
from fedcore.model_store import ModelStore
from fedcore.samples import Array, Samples, concatenate
from fedcore.schema import Schema
from fedcore.seed_set import load_seeds
from fedcore.settings import Settings
from fedcore.shares import merits_of, normalise, split_among_copies
from fedcore.training import predict_logits

TEST_PIECE = 500
UNTRAINED_MODELS = 16


class ExamSource(Protocol):
    """The GAN service, whether it is across a network or in this process."""

    def train(self, order: ExamOrder) -> Iterator[GanProgress]: ...

    def samples(self, class_name: str, order: ExamOrder | None = None) -> Samples: ...


class Examiner:
    def __init__(
        self,
        settings: Settings,
        schema: Schema,
        seeds: Questions,
        test: Samples | None,
        models: ModelStore,
        gan: ExamSource,
    ) -> None:
        self._settings, self._classes, self._models = settings, schema.classes, models
        self._schema, self._seeds, self._test, self._gan = schema, seeds, test, gan
        self._runner = ModelRunner(schema, settings.model)
        self._lucky_skills: Array = np.empty(0)

    def draw_model(self, seed: int, *, for_audit: bool) -> tuple[str, int]:
        return self._models.add(
            self._runner.draw(seed, for_audit=for_audit)
        ), self._runner.parameters

    def screen(self, screening: Screening) -> list[Finding]:
        self._check(screening.submissions, screening.models)
        start = self._models.read(screening.start_model)
        previous = self._models.read(screening.previous_model) if screening.previous_model else None
        screen = Screen(
            self._runner,
            self._seeds,
            self._classes,
            start,
            screening.seed,
            previous=previous,
            batch_size=self._settings.training.batch_size,
        )
        return self._inspect(screen, screening.submissions)

    def exam_progress(self, order: ExamOrder) -> Iterator[GanProgress]:
        self._models.path(order.joint_model)
        if self._settings.scoring.samples_per_class:
            yield from self._gan.train(order)

    def prepare_exam(self, order: ExamOrder, on_progress: Callable[[GanProgress], None]) -> None:
        for progress in self.exam_progress(order):
            on_progress(progress)

    def score(self, scoring: Scoring) -> Scores:
        self._check(scoring.submissions, scoring.models)
        audited = self._settings.scoring.rule != "basic"
        if audited != bool(scoring.audit_start):
            raise InvalidInput(
                "The audited rule needs an audit_start, and the basic rule takes none."
            )
        findings = [Finding(site=entry.site) for entry in scoring.submissions]
        if audited:
            start = self._models.read(scoring.audit_start)
            screen = Screen(
                self._runner, self._seeds, self._classes, start, scoring.exam.seed, is_audit=True
            )
            findings = self._inspect(screen, scoring.submissions)
            if not len(self._lucky_skills):
                draws = self._runner.map(self._untrained_skills, range(UNTRAINED_MODELS))
                self._lucky_skills = np.stack(draws)
        generated = self._generated(scoring.exam)
        scores = self._runner.map(
            lambda pair: self.examine(pair[0], pair[1], generated),
            zip(scoring.submissions, findings, strict=True),
        )
        counts = [
            part.samples.label_counts(len(self._classes)) for part in (self._seeds, generated)
        ]
        exam = [
            ExamClass(name=name, seeds=seeds, generated=drawn)
            for name, seeds, drawn in zip(self._classes, *counts, strict=True)
        ]
        return Scores(
            sites=_weighted(scores, scoring.submissions, by_size=audited),
            exam=exam,
            preview=preview_exam(self._schema, self._seeds.samples, generated.samples),
        )

    def examine(self, submission: Submission, finding: Finding, generated: Questions) -> SiteScore:
        if finding.fault not in ("none", "harmful"):
            return SiteScore(finding=finding)
        audited = self._settings.scoring.rule != "basic"
        model = self._runner.load(self._models.read(submission.model))
        parts = [
            part.samples.take(part.for_site(submission.site)) for part in (self._seeds, generated)
        ]
        if audited:
            recalibrate(model, parts[0].features)
        empty = np.empty((0, len(self._classes)))
        seeds, drawn = (
            Answers(predict_logits(model, part.features) if len(part) else empty, part.labels)
            for part in parts
        )
        if not all(np.isfinite(part.logits).all() for part in (seeds, drawn)):
            detail = "gave answers that are not numbers"
            return SiteScore(finding=Finding(site=finding.site, fault="invalid", detail=detail))
        shares = np.array(submission.label_counts) / sum(submission.label_counts)
        if not audited:
            return basic_score(finding, seeds, drawn, shares, self._classes)
        return audited_score(finding, seeds, drawn, shares, self._classes, self._lucky_skills)

    def _untrained_skills(self, seed: int) -> Array:
        seeds = self._seeds.samples
        model = self._runner.load(self._runner.draw(seed, for_audit=True))
        recalibrate(model, seeds.features)
        return skills_of(predict_logits(model, seeds.features), seeds.labels).values

    def measure(self, model: str) -> Measurement:
        tensors, test = self._models.read(model), self._test
        if test is None:
            return Measurement()

        def answer(first: int) -> Array:
            piece = test.features[first : first + step]
            return predict_logits(self._runner.load(tensors), piece)

        step = max(TEST_PIECE, len(test) // 8)
        logits = np.concatenate(self._runner.map(answer, range(0, len(test), step)))
        by_class = accuracies(logits, test.labels)
        return Measurement(
            accuracy=float(np.mean(logits.argmax(axis=1) == test.labels)),
            balanced_accuracy=float(np.nanmean(by_class)),
            class_accuracy={
                name: float(value)
                for name, value in zip(self._classes, by_class, strict=True)
                if not np.isnan(value)
            },
        )

    def keep_only(self, models: Collection[str]) -> None:
        self._models.keep_only(models)

    def _check(self, submissions: Sequence[Submission], models: Collection[str]) -> None:
        if len({entry.site for entry in submissions} - {""}) < len(submissions):
            raise InvalidInput("Each submission needs a site name of its own.")
        for entry in submissions:
            if len(entry.label_counts) != len(self._classes) or not any(entry.label_counts):
                raise InvalidInput(
                    f"{entry.site} needs {len(self._classes)} label counts, not all zero."
                )
        for model in models:
            self._models.path(model)

    def _inspect(self, screen: Screen, submissions: Sequence[Submission]) -> list[Finding]:
        return with_copies(
            self._runner.map(
                lambda entry: screen.inspect(entry, self._models.read(entry.model)), submissions
            )
        )

    def _generated(self, order: ExamOrder) -> Questions:
        parts = [self._seeds.samples.take(np.arange(0))]
        if list(self.exam_progress(order)):
            parts += [self._gan.samples(name, order) for name in self._classes]
        return trace_sources(concatenate(parts), self._seeds)


def open_examiner(
    settings: Settings, schema: Schema, models: ModelStore, gan: ExamSource
) -> Examiner:
    seeds = Questions(*load_seeds(settings.task, schema))
    test = load_samples(settings.task.test_data, schema) if settings.task.test_data else None
    return Examiner(settings, schema, seeds, test, models, gan)


def _weighted(
    scores: list[SiteScore], submissions: Sequence[Submission], *, by_size: bool
) -> list[SiteScore]:
    merits = merits_of(scores)
    amounts = {
        entry.site: merits[entry.site] * (entry.credited_samples if by_size else 1)
        for entry in submissions
    }
    groups = {score.finding.site: score.finding.copy_group for score in scores}
    weights = normalise(split_among_copies(amounts, groups))
    return [
        score.model_copy(update={"weight": weights.get(score.finding.site, 0.0)})
        for score in scores
    ]
