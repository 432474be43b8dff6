"""The one round loop. Every phase can be repeated from what is stored, so a run can resume."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from coordinator.holdouts.evaluation import evaluate, judges, may_stop
from coordinator.rounds.audits import Audits
from coordinator.rounds.class_shares import class_shares
from coordinator.rounds.context import RunContext, finding_of
from coordinator.rounds.divergence import blames_the_rate, rate_too_high
from coordinator.rounds.momentum import with_momentum
from coordinator.rounds.quorum import fewest_sites
from coordinator.rounds.recipes import round_recipe
from coordinator.rounds.valuation import Valuations
from coordinator.store.entries import round_entry
from coordinator.store.records import Round, sample_counts
from fedcore.errors import FedmeritError
from fedcore.messages.scoring import AcceptedUpload, Screening, Submission, Weighing
from fedcore.messages.tasks import Recipe, TaskId
from fedcore.models.tensors import Tensors
from fedcore.payment.shares import copy_group
from fedcore.settings.defaults import learning_rate
from fedcore.text import counted

Aggregator = Callable[[Path, Sequence[tuple[Path, float]]], Tensors]
Changes = dict[str, Any]
CHEAP_SECONDS = 0.5  # less work is repeated after a crash, and not stored
REPLAY_WINDOW = 10  # rounds in which a site's own last upload is remembered


class RoundLoop:
    def __init__(self, run: RunContext, aggregator: Aggregator) -> None:
        self._run, self._settings, self._store = run, run.settings, run.store
        self._aggregator, self._audits = aggregator, Audits(run)
        self._valuations, self._federation = Valuations(run), run.settings.federation(run.schema)
        recent = run.store.committed_rounds(max(0, run.ledger.rounds - REPLAY_WINDOW))
        self._recent = deque(recent, maxlen=REPLAY_WINDOW)

    def run(self) -> Round:
        """Play the rounds that are left, and return the last."""
        run, record = self._run, self._store.latest_round()
        if record and record.phase == "finished" and self._is_last(record):
            # In case the last process stopped just before it deleted the uploads.
            run.keep_only(*record.lasting_models)
            return record
        # A round that is under way has its sites already, and some may still be training.
        if record is None or record.phase == "finished":
            run.task_queue.await_sites()
        origin = run.origin
        run.declare_rules()
        while True:
            if record is None or record.phase == "finished":
                record = self._begin(record, record.model if record else origin.model)
            record = self._play(record)
            if self._is_last(record):
                return record

    def _is_last(self, record: Round) -> bool:
        return self._settings.training.is_over_after(record.number, record.stopped_short_of)

    def _begin(self, previous: Round | None, start: str) -> Round:
        members, least = self._store.members(), fewest_sites(self._settings)
        counts = sample_counts(members.values())
        if (able := sum(not members[site].held for site in counts)) < least:
            if not self._settings.sites:  # the operator can reinstate, release or invite
                self._run.task_queue.await_sites()
                return self._begin(previous, start)
            raise FedmeritError(_too_few(able, least))
        worths, has_shares = self._valuations.of(counts), not previous or previous.class_shares
        doubted = [site for site, score in self._run.ledger.passed.items() if score.shares_doubted]
        record = Round(
            number=previous.number + 1 if previous else 1,
            start_model=start,
            previous_model=previous.start_model if previous else "",
            previous_mean=previous.mean if previous else "",
            counts=counts,
            learning_rate=learning_rate(self._settings, self._run.schema),
            worths=worths,
            class_shares=class_shares(counts, worths, doubted) if has_shares else [],
            doubted=doubted,
        )
        self._store.save_round(record)
        return record

    def _play(self, record: Round) -> Round:
        phases: dict[str, Callable[[Round], Changes]] = {
            "collect": self._collect,
            "screen": self._screen,
            "aggregate": self._aggregate,
            "evaluate": self._evaluate,
            "audit": self._audits.collect,
            "score": self._audits.score,
            "commit": self._measure,
        }
        saved = record.seconds
        while record.phase != "finished":
            self._run.status_feed.post(round=record.number, phase=record.phase, waiting_for=[])
            began = time.monotonic()
            changes = phases[record.phase](record)
            seconds = record.seconds + time.monotonic() - began
            record = record.model_copy(update=changes | {"seconds": seconds})
            if record.phase == "finished":
                record = self._commit(record)
            # Sites must not be given a task that a restarted coordinator knows nothing of.
            elif record.phase in ("evaluate", "audit") or seconds - saved > CHEAP_SECONDS:
                self._store.save_round(record)
                saved = seconds
        # Sites' models are not kept beyond their round.
        self._run.keep_only(*record.lasting_models)
        return record

    def _collect(self, record: Round) -> Changes:
        recipes = self._recipes(record)
        task_id = TaskId(round=record.number, kind="train")
        uploads = self._run.ask(task_id, record.start_model, recipes)
        is_last_chance = (
            record.number >= self._settings.training.rounds
            and record.start_model == self._run.origin.model
        )
        if blames_the_rate(uploads, record.counts, is_last_chance=is_last_chance):
            self._store.discard_round(record.number)
            previous = self._store.latest_round()
            self._run.keep_only(record.start_model, *(previous.lasting_models if previous else ()))
            raise rate_too_high(record.number, uploads, record.learning_rate)
        return {"phase": "screen", "uploads": uploads}

    def _screen(self, record: Round) -> Changes:
        findings = {site: finding_of(site, upload) for site, upload in record.uploads.items()}
        if self._settings.rule.screens and self._settings.training.epochs:
            recipes = self._recipes(record)
            screening = Screening(
                start_model=record.start_model,
                previous_model=record.previous_model,
                submissions=[
                    self._submission(record, site, recipes[site])
                    for site, upload in record.uploads.items()
                    if upload.model
                ],
                seed=self._run.seed("screen", record.number),
                learning_rate=max((one.learning_rate for one in recipes.values()), default=0),
            )
            findings |= {finding.site: finding for finding in self._run.scorer.screen(screening)}
        return {"phase": "aggregate", "findings": findings}

    def _aggregate(self, record: Round) -> Changes:
        models, weights = self._run.models, self._run.scorer.weigh(self._weighing(record))
        # One site's update must not become the joint model, which every other site receives.
        if sum(map(bool, weights.values())) < min(2, fewest_sites(self._settings)):
            weights = {}
        uploads = [
            (models.path(record.uploads[site].model), weights[site]) for site in sorted(weights)
        ]
        mean = self._aggregator(models.path(record.start_model), uploads)
        changes: Changes = {"weights": weights, "model": models.add(mean)}
        if weights and (momentum := self._settings.training.server_momentum):
            carried = with_momentum(
                mean, models.read(record.previous_mean or record.start_model), momentum
            )
            changes |= {"mean": changes["model"], "model": models.add(carried)}
        if judges(self._run, record):
            return changes | {"phase": "evaluate"}
        return changes | self._scoring(record, stops_early=False)

    def _evaluate(self, record: Round) -> Changes:
        changes: Changes = {"holdout": evaluate(self._run, record, self._recipes(record))}
        if stops := may_stop(self._run, record.model_copy(update=changes)):
            changes["stopped_short_of"] = self._settings.training.rounds
        return changes | self._scoring(record, stops_early=stops)

    def _scoring(self, record: Round, *, stops_early: bool) -> Changes:
        """The phase that follows once the round has its model."""
        examines = self._settings.rule.examines
        if self._settings.is_scoring_round(record.number) or (examines and stops_early):
            return {"phase": "audit" if examines == "audit" else "score"}
        if self._audits.due(record):
            return {"phase": "audit", "catch_up": True}
        return {"phase": "commit"}

    def _measure(self, record: Round) -> Changes:
        if not self._settings.task.test_data:
            return {"phase": "finished"}
        measurement = self._run.scorer.measure(record.model, record.class_shares)
        return {"phase": "finished", "measurement": measurement}

    def _commit(self, record: Round) -> Round:
        self._run.ledger.add(entry := round_entry(record, self._settings.training.random_seed))
        sanctions = self._run.sanctions()._asdict()
        record = record.model_copy(update=sanctions)
        self._store.commit_round(record, entry.model_copy(update=sanctions))
        self._recent.append(record)
        return record

    def _weighing(self, record: Round) -> Weighing:
        scores, members = (
            self._settings.rule.weighing_scores(self._run.ledger),
            self._store.members(),
        )
        uploads = [
            AcceptedUpload(
                site=site,
                credited_samples=record.counts[site].credited,
                copy_group=copy_group(record.findings[site].copy_group, scores.get(site)),
                worth=record.worths.get(site),
            )
            for site in record.accepted
            if not members[site].held
        ]
        return Weighing(uploads=uploads, merits=self._settings.rule.merits(scores))

    def _submission(self, record: Round, site: str, recipe: Recipe) -> Submission:
        """With what the screen needs of the site's past, since that service remembers nothing."""
        findings = [past.findings[site] for past in self._recent if site in past.findings]
        sketches = [finding.sketch for finding in findings if finding.fault == "none"]
        score = self._run.ledger.passed.get(site)
        return Submission(
            site=site,
            model=record.uploads[site].model,
            label_counts=record.counts[site].claim.label_counts,
            credited_samples=record.counts[site].credited,
            training_samples=record.counts[site].training_samples(self._federation),
            max_update_norm=recipe.max_update_norm,
            previous_sketch=sketches[-1] if sketches else [],
            audited_separation=(score and score.separation) or None,
            shares_doubted=bool(score and score.shares_doubted),
        )

    def _recipes(self, record: Round) -> dict[str, Recipe]:
        parameters, trained = self._run.origin.parameters, record.trained_samples
        pooled = sum(trained.values())
        rate = record.learning_rate or learning_rate(self._settings, self._run.schema)
        return {
            site: round_recipe(
                self._settings,
                rate=rate,
                number=record.number,
                samples=samples,
                parameters=parameters,
                pooled=pooled,
            )
            for site, samples in trained.items()
        }


def _too_few(able: int, least: int) -> str:
    if not able:
        return (
            "Every site has been excluded or held; report.json has the reasons. "
            "If you trust the sites, check the labels of the seed data."
        )
    return (
        f"Only {counted(able, 'site')} can take part, and a round needs {least}; report.json has "
        f"the reasons. To go on with fewer, set training.min_sites = {able} and repeat the command."
    )
