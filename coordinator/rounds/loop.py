"""The one round loop. Every phase can be repeated from what is stored, so a run can resume."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coordinator.claims import stakes_of
from coordinator.dossiers import dossiers
from coordinator.exclusion import STRIKE_WINDOW, decide_exclusions
from coordinator.ledger import rules_of
from coordinator.records import Delivery, Origin, Round
from coordinator.rounds.aggregation import weighted_mean
from coordinator.rounds.audits import audited_marks, changed_data, standing_scores, unaudited
from coordinator.rounds.recipes import audit_recipe, round_recipe
from coordinator.rounds.status import StatusFeed
from coordinator.rounds.task_queue import TaskQueue
from coordinator.store import RunStore
from coordinator.weights import aggregation_weights
from fedcore.errors import FedmeritError
from fedcore.messages.schema import Schema
from fedcore.messages.scoring import (
    ExamOrder,
    Finding,
    Scorer,
    Scores,
    Scoring,
    Screening,
    SiteScore,
    Submission,
)
from fedcore.messages.tasks import Recipe, Task, TaskId, TaskKind
from fedcore.models.store import ModelStore
from fedcore.models.tensors import Tensors
from fedcore.random_seeds import derive_seed
from fedcore.settings import Settings
from fedcore.system.background import in_background

Aggregator = Callable[[Path, Sequence[tuple[Path, float]]], Tensors]
Changes = dict[str, Any]
CHEAP_SECONDS = 0.5  # less work is repeated after a crash, and not stored
UNSENT = Delivery(problem="It was not sent.", absent=True)


@dataclass
class RoundLoop:
    settings: Settings
    schema: Schema
    store: RunStore
    models: ModelStore
    task_queue: TaskQueue
    status_feed: StatusFeed
    scorer: Scorer
    aggregator: Aggregator = weighted_mean

    def __post_init__(self) -> None:
        self._recent: deque[Round] = deque(maxlen=STRIKE_WINDOW)
        self._latest_scores: Scores | None = None
        self._audited_marks: dict[str, str] = {}
        self._exam: Future[None] | None = None
        for record in self.store.committed_rounds():
            self._remember(record)

    def run(self) -> Round:
        """Play the rounds that are left, and return the last."""
        record = self.store.latest_round()
        if record and record.phase == "finished" and record.number >= self.settings.training.rounds:
            self._delete_uploads(record)  # in case the last process stopped just before it did
            return record
        # A round that is under way has its sites already, and some may still be training.
        if record is None or record.phase == "finished":
            self.task_queue.await_sites()
        # Only now: until the first model is drawn, the operator may still change the settings.
        self._origin = self.store.origin() or self._draw_origin()
        self.store.declare(rules_of(self.settings))
        while True:
            if record is None or record.phase == "finished":
                record = self._begin(record)
            record = self._play(record)
            if record.number >= self.settings.training.rounds:
                return record

    def _draw_origin(self) -> Origin:
        model, parameters = self.scorer.draw_model(self._seed("origin"), for_audit=False)
        origin = Origin(model=model, parameters=parameters)
        self.store.save_origin(origin)
        return origin

    def _begin(self, previous: Round | None) -> Round:
        stakes = stakes_of(self.store.members().values(), self.settings.scoring)
        least = self.settings.training.min_sites or 1
        if len(stakes) < least and not self.settings.sites:  # the operator can reinstate or invite
            self.task_queue.await_sites()
            return self._begin(previous)
        if not stakes:
            raise FedmeritError(
                "Every site has been excluded; report.json has the reasons. "
                "If you trust the sites, check the labels of the seed data."
            )
        if len(stakes) < least:
            raise FedmeritError(
                f"training.min_sites is {least}, but only {len(stakes)} can take part; "
                "report.json has the reasons. Lower it, and repeat the command."
            )
        record = Round(
            number=previous.number + 1 if previous else 1,
            start_model=previous.model if previous else self._origin.model,
            previous_model=previous.start_model if previous else "",
            stakes=stakes,
        )
        self.store.save_round(record)
        return record

    def _play(self, record: Round) -> Round:
        phases: dict[str, Callable[[Round], Changes]] = {
            "collect": self._collect,
            "screen": self._screen,
            "aggregate": self._aggregate,
            "audit": self._audit,
            "score": self._score,
            "commit": self._commit,
        }
        saved = record.seconds
        while record.phase != "finished":
            self.status_feed.post(round=record.number, phase=record.phase, waiting_for=[])
            began = time.monotonic()
            changes = phases[record.phase](record)
            seconds = record.seconds + time.monotonic() - began
            record = record.model_copy(update=changes | {"seconds": seconds})
            # Sites must not be given an audit that a restarted coordinator knows nothing of.
            if record.phase in ("audit", "finished") or seconds - saved > CHEAP_SECONDS:
                self.store.save_round(record)
                saved = seconds
        self._remember(record)
        self._delete_uploads(record)
        return record

    def _delete_uploads(self, record: Round) -> None:
        """Sites' models are not kept beyond their round. The last step is, to spot replays."""
        self.models.keep_only({record.start_model, record.model})
        self.scorer.keep_only({record.start_model, record.model})

    def _collect(self, record: Round) -> Changes:
        recipes = {site: self._round_recipe(record, site) for site in record.stakes}
        return {
            "phase": "screen",
            "uploads": self._ask("train", record, record.start_model, recipes),
        }

    def _screen(self, record: Round) -> Changes:
        findings = {site: _undelivered(site, upload) for site, upload in record.uploads.items()}
        if self.settings.scoring.rule == "audited" and self.settings.training.epochs:
            screening = Screening(
                start_model=record.start_model,
                previous_model=record.previous_model,
                submissions=self._submissions(record, "train"),
                seed=self._seed("screen", record.number),
            )
            findings |= {finding.site: finding for finding in self.scorer.screen(screening)}
        return {"phase": "aggregate", "findings": findings}

    def _aggregate(self, record: Round) -> Changes:
        weights = aggregation_weights(record, self._latest_scores, self.settings.scoring)
        uploads = [
            (self.models.path(record.uploads[site].model), weights[site])
            for site in sorted(weights)
        ]
        model = self.models.add(self.aggregator(self.models.path(record.start_model), uploads))
        changes: Changes = {"phase": "commit", "weights": weights, "model": model}
        audited = self.settings.scoring.rule == "audited"
        if self.settings.is_scoring_round(record.number):
            return changes | {"phase": "audit" if audited else "score"}
        if audited and self._latest_scores and unaudited(record, self._audited_marks):
            return changes | {"phase": "audit", "catch_up": True}
        return changes

    def _audit(self, record: Round) -> Changes:
        start, _ = self.scorer.draw_model(self._seed("audit", record.number), for_audit=True)
        # The GAN trains at the centre while the sites train their audit models.
        self._exam = in_background(lambda: self._prepare_exam(record))
        asked = unaudited(record, self._audited_marks) if record.catch_up else list(record.stakes)
        answers = self._ask("audit", record, start, dict.fromkeys(asked, self._audit_recipe()))
        members = self.store.members().values()
        shut_out = [member.name for member in members if member.status != "active"]
        # Leaving for a moment is no way round an audit.
        audits = {site: answers.get(site, UNSENT) for site in asked}
        return {
            "phase": "score",
            "audit_start": start,
            "audits": audits,
            "changed_data": changed_data(record, audits, self._audited_marks),
            "shut_out": shut_out,
        }

    def _score(self, record: Round) -> Changes:
        exam, self._exam = self._exam, None
        exam.result() if exam else self._prepare_exam(record)
        scores = self.scorer.score(
            Scoring(
                exam=self._exam_order(record),
                audit_start=record.audit_start,
                submissions=self._submissions(record, "audit" if record.audit_start else "train"),
            )
        )
        if scores.preview:
            self.store.save_preview(scores.preview)
        deliveries = record.audits if record.audit_start else record.uploads
        scored = {score.finding.site: score for score in scores.sites}
        sites = [
            scored.get(site) or SiteScore(finding=_undelivered(site, deliveries.get(site, UNSENT)))
            for site in (record.audits if record.catch_up else record.stakes)
        ]
        return {"phase": "commit", "scores": Scores(sites=sites, exam=scores.exam)}

    def _commit(self, record: Round) -> Changes:
        exclusions = decide_exclusions(
            [*self._recent, record],
            self.store.members(),
            self.settings.scoring,
            len(self.schema.classes),
        )
        changes: Changes = {"phase": "finished", "exclusions": exclusions}
        if self.settings.task.test_data:
            changes["measurement"] = self.scorer.measure(record.model)
        return changes

    def _ask(
        self, kind: TaskKind, record: Round, start: str, recipes: Mapping[str, Recipe]
    ) -> dict[str, Delivery]:
        task_id, seed = (
            TaskId(round=record.number, kind=kind),
            self._seed("task", kind, record.number),
        )
        size = self.models.path(start).stat().st_size
        tasks = {
            site: Task(id=task_id, start_model=start, model_bytes=size, seed=seed, recipe=recipe)
            for site, recipe in recipes.items()
        }
        return self.task_queue.collect(task_id, tasks, is_optional=record.catch_up)

    def _submissions(self, record: Round, kind: TaskKind) -> list[Submission]:
        pasts = dossiers(self._recent, self._latest_scores)
        audit = self._audit_recipe() if kind == "audit" else None
        return [
            Submission(
                site=site,
                model=delivery.model,
                label_counts=record.stakes[site].claim.label_counts,
                credited_samples=record.stakes[site].credited,
                max_update_norm=(audit or self._round_recipe(record, site)).max_update_norm,
                **({} if audit else pasts[site]),
            )
            for site, delivery in (record.audits if audit else record.uploads).items()
            if delivery.model
        ]

    def _round_recipe(self, record: Round, site: str) -> Recipe:
        return round_recipe(
            self.settings,
            images=self.schema.image is not None,
            number=record.number,
            samples=record.stakes[site].credited,
            parameters=self._origin.parameters,
        )

    def _audit_recipe(self) -> Recipe:
        images = self.schema.image is not None
        return audit_recipe(self.settings, images=images, parameters=self._origin.parameters)

    def _exam_order(self, record: Round) -> ExamOrder:
        return ExamOrder(joint_model=record.model, seed=self._seed("exam", record.number))

    def _prepare_exam(self, record: Round) -> None:
        self.scorer.prepare_exam(
            self._exam_order(record), lambda gan: self.status_feed.post(gan=gan)
        )
        self.status_feed.post(gan=None)

    def _remember(self, record: Round) -> None:
        self._recent.append(record)
        self._latest_scores = standing_scores(self._latest_scores, record)
        self._audited_marks = audited_marks(self._audited_marks, record)

    def _seed(self, *purpose: object) -> int:
        return derive_seed(self.settings.training.random_seed, *purpose)


def _undelivered(site: str, delivery: Delivery) -> Finding:
    """No fault if there is a model."""
    if delivery.model:
        return Finding(site=site)
    return Finding(
        site=site, fault="invalid", detail=f"did not count ({delivery.problem.rstrip('.')})"
    )
