"""Checks on uploads: the same for a round's and an audit's, each against the model it began as."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from contribution_service.initial_models import ModelStructure
from contribution_service.runner import ModelRunner, recalibrate
from contribution_service.scoring.exam import ExamSamples
from contribution_service.screening import harm
from contribution_service.screening import update_statistics as updates
from fedcore.messages.scoring import Fault, Finding, Submission
from fedcore.models.state_dict import get_state
from fedcore.models.tensors import Tensors
from fedcore.samples import Array

BOUND_ROUNDING = 1.01
VANISHING_UPDATE = 0.01  # of the bound
# With fewer steps, an honest site's updates are much alike and may point anywhere.
FEWEST_TELLING_STEPS = 4
Verdict = tuple[Fault, str]


class Inspection(NamedTuple):
    finding: Finding
    update: updates.Blocks


class Baseline:
    """The model that the uploads began as, and all that is worked out once about it.

    `before` is its answers on the seeds. Only an audit's start has `fresh` tensors.
    """

    def __init__(
        self,
        seeds: ExamSamples,
        structure: ModelStructure,
        start: Tensors,
        before: Array,
        seed: int,
        *,
        previous: Tensors | None = None,
        batch_size: int = 0,
        fresh: Sequence[str] | None = None,
    ) -> None:
        self.seeds, self.weights = seeds, structure.weights
        self.start, self.before, self.batch_size, self.fresh = start, before, batch_size, fresh
        self.probe = updates.Probe(start, structure.trainable, seed)
        self.last_step = self.probe.update(previous) if previous else None
        zeros = {name: np.zeros(()) for name in start}
        self.sketch = updates.measure_update(start, zeros, structure.weights)[1]
        self._recalibrated: dict[bytes, Array] = {}

    def recalibrated_answer(self, runner: ModelRunner, rows: Array) -> Array:
        if (key := rows.tobytes()) not in self._recalibrated:
            features = self.seeds.samples.features[rows]
            self._recalibrated[key] = runner.recalibrated_answer(self.start, features)
        return self._recalibrated[key]


def inspect(
    runner: ModelRunner, baseline: Baseline, submission: Submission, model: Tensors
) -> Inspection:
    return Screen(runner, baseline).inspect(submission, model)


class Screen:
    def __init__(self, runner: ModelRunner, baseline: Baseline) -> None:
        self._runner, self._baseline, self._is_audit = runner, baseline, baseline.fresh is not None
        self._seeds, self._start, self._before = baseline.seeds, baseline.start, baseline.before

    def inspect(self, submission: Submission, model: Tensors) -> Inspection:
        norm, update_sketch = updates.measure_update(model, self._start, self._baseline.weights)
        sketch = np.concatenate([update_sketch, self._baseline.sketch + update_sketch])
        update = self._baseline.probe.update(model)
        is_small = submission.credited_samples < FEWEST_TELLING_STEPS * self._baseline.batch_size
        if is_small:
            submission = submission.model_copy(update={"previous_sketch": [], "did_harm": False})
        forgery = self._forgery(submission, model, update, norm, sketch)
        # Where the loss is zero, honest updates vanish too, and what is left of them looks forged.
        if not self._is_audit and norm < VANISHING_UPDATE * (submission.max_update_norm or 0):
            if harm.has_nothing_to_learn(self._before, self._seeds.samples.labels):
                forgery, update = None, []
            elif forgery and (is_small or np.count_nonzero(submission.label_counts) == 1):
                forgery = "invalid", "changed next to nothing"
        fault, detail = forgery or self._harm(submission, model) or ("none", "")
        finding = Finding(
            site=submission.site,
            fault=fault,
            detail=detail,
            update_norm=min(norm, np.finfo(float).max),
            sketch=sketch.tolist() if fault == "none" and not self._is_audit else [],
        )
        return Inspection(finding, update)

    def _forgery(
        self,
        submission: Submission,
        model: Tensors,
        update: updates.Blocks,
        norm: float,
        sketch: Array,
    ) -> Verdict | None:
        given = "the audit's start" if self._is_audit else "the joint model"
        fresh, last_step = self._baseline.fresh, self._baseline.last_step
        start = self._baseline.probe.start
        if fresh is not None and not updates.descends_from(model, self._start, fresh):
            return "wrong_start", "was not trained from the audit's start"
        if not any(block.any() for block in update):
            return "unchanged", f"was {given}, unchanged (free riding)"
        if updates.is_noise(update) or updates.is_explained_by(update, start):
            return "noise", f"was {given} with random noise in place of training (free riding)"
        if last_step and updates.is_explained_by(update, last_step, start):
            return "replay", "was a replay of the joint model's last step"
        earlier = np.array(submission.previous_sketch)
        if earlier.shape == sketch.shape and updates.is_repeat(sketch, earlier):
            return "replay", "was a replay of its own earlier upload"
        bound = submission.max_update_norm
        if bound and norm > BOUND_ROUNDING * bound and not self._is_constant(self._answer(model)):
            return (
                "oversized",
                f"was scaled up, to {norm / bound:.3g} times the largest update allowed",
            )
        return None

    def _harm(self, submission: Submission, model: Tensors) -> Verdict | None:
        logits = self._answer(model)
        if not np.isfinite(logits).all():
            return "invalid", "gave answers that are not numbers"
        if self._is_constant(logits):
            return "constant", "was constant: it gave one answer for every sample"
        rows = self._seeds.for_site(submission.site)
        scope = self._scope(submission, rows)
        if not len(scope.rows):
            return None
        how = self._turned(submission, model, logits[rows], rows)
        if not how and not self._is_audit:
            if self._statistics_stray(model, rows):
                return (
                    "harmful",
                    "was harmful: its batch-norm statistics suit no data like the seeds",
                )
            how = self._damage(submission, model, logits[rows], rows)
        # A site of one class can do such harm in good faith. That costs the round, and no more.
        if how and np.count_nonzero(submission.label_counts) == 1 and not submission.shares_doubted:
            return "invalid", f"did not count: {how}"
        return ("harmful", f"was harmful: {how}") if how else None

    def _turned(self, submission: Submission, model: Tensors, logits: Array, rows: Array) -> str:
        """Training that was turned against the true labels."""
        scope = self._scope(submission, rows)
        now, before, labels = scope.within(logits), scope.within(self._before[rows]), scope.labels
        if harm.learned_wrong_labels(now, before, labels) or (
            submission.did_harm
            # One round of wrong labels only dents a good joint model, but the dent has their shape.
            and harm.learned_wrong_labels(now - before, np.zeros_like(before), labels)
        ):
            return "it favoured wrong labels"
        if submission.did_harm or harm.gained_nothing(now, before, labels):
            mirror = {name: 2 * self._start[name] - model[name] for name in self._baseline.weights}
            # An honest upload is usually cleared by the first half, at half the cost.
            halves = (rows[half] for half in harm.halves(self._seeds.samples.labels[rows]))
            if all(self._is_better(submission, model | mirror, model, half) for half in halves):
                return "it pointed the wrong way, and its reverse would have helped"
        return ""

    def _is_better(
        self, submission: Submission, mirror: Tensors, model: Tensors, rows: Array
    ) -> bool:
        scope = self._scope(submission, rows)
        if not len(scope.rows):
            return False
        mirrored = scope.within(self._recalibrated_answer(mirror, rows))

        def beats(rival: Array) -> bool:
            return harm.beats(mirrored, scope.within(rival), scope.labels)

        # The start comes first: its answers are shared, and usually settle the matter.
        return (
            submission.did_harm or beats(self._baseline.recalibrated_answer(self._runner, rows))
        ) and beats(self._recalibrated_answer(model, rows))

    def _damage(self, submission: Submission, model: Tensors, logits: Array, rows: Array) -> str:
        scope = self._scope(submission, rows)

        def wrecked(answers: Array) -> bool:
            now, before = scope.within(answers), scope.within(self._before[rows])
            return harm.wrecked(now, before, scope.labels, scope.shares, submission.proven_quality)

        if wrecked(logits) and wrecked(self._recalibrated_answer(model, rows)):
            return "it undid much of what the joint model had learned"
        return ""

    def _scope(self, submission: Submission, rows: Array) -> harm.Scope:
        labels, counts = self._seeds.samples.labels[rows], np.array(submission.label_counts, float)
        return harm.Scope.of(labels, counts, believed=not submission.shares_doubted)

    def _statistics_stray(self, model: Tensors, rows: Array) -> bool:
        """Batch-norm statistics that only suit images unlike the seeds are no fault."""
        if not harm.statistics_stray(model, self._start):
            return False
        network = self._runner.load(model)
        recalibrate(network, self._seeds.samples.features[rows])
        return harm.statistics_stray(model, get_state(network))

    def _recalibrated_answer(self, model: Tensors, rows: Array) -> Array:
        return self._runner.recalibrated_answer(model, self._seeds.samples.features[rows])

    def _is_constant(self, logits: Array) -> bool:
        return harm.is_constant(logits) and not harm.is_constant(self._before)

    def _answer(self, model: Tensors) -> Array:
        return self._runner.answer(model, self._seeds.samples.features)


def with_copies(inspections: Sequence[Inspection]) -> list[Finding]:
    groups = updates.copy_groups(
        {
            finding.site: update
            for finding, update in inspections
            if finding.fault == "none" and update
        }
    )
    return [
        finding.model_copy(update={"copy_group": groups.get(finding.site, "")})
        for finding, _ in inspections
    ]
