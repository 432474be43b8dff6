"""The one round loop. Every phase can be repeated from what is stored, so a run can resume."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coordinator.rounds.aggregation import weighted_mean
from coordinator.rounds.recipes import audit_recipe, round_recipe
from coordinator.rounds.sample_counts import sample_counts
from coordinator.rounds.status import StatusFeed
from coordinator.rounds.task_queue import TaskQueue
from coordinator.store.entries import data_id, round_entry, rules_entry
from coordinator.store.records import Delivery, Origin, Round
from coordinator.store.run_store import RunStore
from fedcore.errors import FedmeritError
from fedcore.ledger.state import LedgerState
from fedcore.messages.schema import Schema
from fedcore.messages.scoring import (
    AcceptedUpload,
    ExamOrder,
    Finding,
    Scorer,
    Scores,
    Scoring,
    Screening,
    SiteScore,
    Submission,
    Weighing,
)
from fedcore.messages.tasks import Recipe, Task, TaskId, TaskKind
from fedcore.models.store import ModelStore
from fedcore.models.tensors import Tensors
from fedcore.payment.shares import copy_group, merits_of
from fedcore.random_seeds import derive_seed
from fedcore.settings import Settings
from fedcore.system.background import in_background

Aggregator = Callable[[Path, Sequence[tuple[Path, float]]], Tensors]
Changes = dict[str, Any]
CHEAP_SECONDS = 0.5  # less work is repeated after a crash, and not stored
REPLAY_WINDOW = 10  # rounds in which a site's own last upload is remembered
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
        self._ledger = LedgerState(self.store.events())
        recent = self.store.committed_rounds(max(0, self._ledger.rounds - REPLAY_WINDOW))
        self._recent = deque(recent, maxlen=REPLAY_WINDOW)
        self._exam: Future[None] | None = None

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
        self._ledger.add(rules := rules_entry(self.settings, len(self.schema.classes)))
        self.store.declare(rules)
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
        counts = sample_counts(self.store.members().values(), self.settings)
        least = self.settings.training.min_sites or 1
        if len(counts) < least and not self.settings.sites:  # the operator can reinstate or invite
            self.task_queue.await_sites()
            return self._begin(previous)
        if not counts:
            raise FedmeritError(
                "Every site has been excluded; report.json has the reasons. "
                "If you trust the sites, check the labels of the seed data."
            )
        if len(counts) < least:
            raise FedmeritError(
                f"training.min_sites is {least}, but only {len(counts)} can take part; "
                "report.json has the reasons. Lower it, and repeat the command."
            )
        record = Round(
            number=previous.number + 1 if previous else 1,
            start_model=previous.model if previous else self._origin.model,
            previous_model=previous.start_model if previous else "",
            counts=counts,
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
            "commit": self._measure,
        }
        saved = record.seconds
        while record.phase != "finished":
            self.status_feed.post(round=record.number, phase=record.phase, waiting_for=[])
            began = time.monotonic()
            changes = phases[record.phase](record)
            seconds = record.seconds + time.monotonic() - began
            record = record.model_copy(update=changes | {"seconds": seconds})
            # Sites must not be given an audit that a restarted coordinator knows nothing of.
            if record.phase == "finished":
                record = self._commit(record)
            elif record.phase == "audit" or seconds - saved > CHEAP_SECONDS:
                self.store.save_round(record)
                saved = seconds
        self._delete_uploads(record)
        return record

    def _delete_uploads(self, record: Round) -> None:
        """Sites' models are not kept beyond their round. The last step is, to spot replays."""
        self.models.keep_only({record.start_model, record.model})
        self.scorer.keep_only({record.start_model, record.model})

    def _collect(self, record: Round) -> Changes:
        recipes = {site: self._round_recipe(record, site) for site in record.counts}
        return {
            "phase": "screen",
            "uploads": self._ask("train", record, record.start_model, recipes),
        }

    def _screen(self, record: Round) -> Changes:
        findings = {site: _undelivered(site, upload) for site, upload in record.uploads.items()}
        if self.settings.rule.screens and self.settings.training.epochs:
            screening = Screening(
                start_model=record.start_model,
                previous_model=record.previous_model,
                submissions=self._submissions(record, "train"),
                seed=self._seed("screen", record.number),
            )
            findings |= {finding.site: finding for finding in self.scorer.screen(screening)}
        return {"phase": "aggregate", "findings": findings}

    def _aggregate(self, record: Round) -> Changes:
        weights = self.scorer.weigh(self._weighing(record))
        uploads = [
            (self.models.path(record.uploads[site].model), weights[site])
            for site in sorted(weights)
        ]
        model = self.models.add(self.aggregator(self.models.path(record.start_model), uploads))
        changes: Changes = {"phase": "commit", "weights": weights, "model": model}
        audited = self.settings.rule.examines == "audit"
        if self.settings.is_scoring_round(record.number):
            return changes | {"phase": "audit" if audited else "score"}
        if audited and self._ledger.scores and self._unaudited(record):
            return changes | {"phase": "audit", "catch_up": True}
        return changes

    def _audit(self, record: Round) -> Changes:
        start, _ = self.scorer.draw_model(self._seed("audit", record.number), for_audit=True)
        # The GAN trains at the centre while the sites train their audit models.
        self._exam = in_background(lambda: self._prepare_exam(record))
        asked = self._unaudited(record) if record.catch_up else list(record.counts)
        answers = self._ask("audit", record, start, dict.fromkeys(asked, self._audit_recipe()))
        members = self.store.members().values()
        shut_out = [member.name for member in members if member.status != "active"]
        # Leaving for a moment is no way round an audit.
        audits = {site: answers.get(site, UNSENT) for site in asked}
        return {
            "phase": "score",
            "audit_start": start,
            "audits": audits,
            "changed_data": self._changed_data(record, audits),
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
            for site in (record.audits if record.catch_up else record.counts)
        ]
        return {"phase": "commit", "scores": Scores(sites=sites, exam=scores.exam)}

    def _measure(self, record: Round) -> Changes:
        if not self.settings.task.test_data:
            return {"phase": "finished"}
        return {"phase": "finished", "measurement": self.scorer.measure(record.model)}

    def _commit(self, record: Round) -> Round:
        self._ledger.add(entry := round_entry(record, self.settings.training.random_seed))
        members = self.store.members()
        active = {name: one.entry() for name, one in members.items() if one.status == "active"}
        excluded = {
            "excluded": dict(sorted(self.settings.rule.exclusions(self._ledger, active).items()))
        }
        record = record.model_copy(update=excluded)
        self.store.commit_round(record, entry.model_copy(update=excluded))
        self._recent.append(record)
        return record

    def _weighing(self, record: Round) -> Weighing:
        scores = self._ledger.in_force
        uploads = [
            AcceptedUpload(
                site=site,
                credited_samples=record.counts[site].credited,
                copy_group=copy_group(record.findings[site].copy_group, scores.get(site)),
            )
            for site in record.accepted
        ]
        return Weighing(uploads=uploads, merits=merits_of(scores))

    def _unaudited(self, record: Round) -> list[str]:
        """Accepted sites whose present data has had no audit: it is new, or they were away."""
        return sorted(
            site
            for site in record.accepted
            if self._is_audited_on(site, record.counts[site].claim.data_mark) is not True
        )

    def _changed_data(self, record: Round, audits: Mapping[str, Delivery]) -> list[str]:
        """Audited sites that trained this round, or answered the audit, on other data."""
        return [
            site
            for site, audit in audits.items()
            if self._is_audited_on(site, record.counts[site].claim.data_mark) is False
            or (not audit.absent and self._is_audited_on(site, audit.data_mark) is False)
        ]

    def _is_audited_on(self, site: str, data_mark: str) -> bool | None:
        """None if it has no audit. A site that declined has had its chance."""
        if not (score := self._ledger.in_force.get(site)) or score.absent:
            return None
        return score.data == data_id(site, data_mark, self.settings.training.random_seed)

    def _past_of(self, site: str) -> dict[str, Any]:
        """Fields of its `Submission`, since the contribution service remembers nothing."""
        findings = [record.findings[site] for record in self._recent if site in record.findings]
        sketches = [finding.sketch for finding in findings if finding.fault == "none"]
        score = self._ledger.in_force.get(site)
        return {
            "previous_sketch": sketches[-1] if sketches else [],
            "did_harm": any(finding.fault == "harmful" for finding in findings),
            "proven_quality": score.quality_low if score else 0.0,
            "shares_doubted": bool(score and score.shares_doubted),
        }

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
        audit = self._audit_recipe() if kind == "audit" else None
        return [
            Submission(
                site=site,
                model=delivery.model,
                label_counts=record.counts[site].claim.label_counts,
                credited_samples=record.counts[site].credited,
                max_update_norm=(audit or self._round_recipe(record, site)).max_update_norm,
                **({} if audit else self._past_of(site)),
            )
            for site, delivery in (record.audits if audit else record.uploads).items()
            if delivery.model
        ]

    def _round_recipe(self, record: Round, site: str) -> Recipe:
        return round_recipe(
            self.settings,
            images=self.schema.image is not None,
            number=record.number,
            samples=record.counts[site].credited,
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

    def _seed(self, *purpose: object) -> int:
        return derive_seed(self.settings.training.random_seed, *purpose)


def _undelivered(site: str, delivery: Delivery) -> Finding:
    """No fault if there is a model."""
    if delivery.model:
        return Finding(site=site)
    return Finding(
        site=site, fault="invalid", detail=f"did not count ({delivery.problem.rstrip('.')})"
    )
