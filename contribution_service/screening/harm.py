"""Checks of what an upload does to the answers on the seeds. One that does not apply gives None."""

import numpy as np

from contribution_service.runner import recalibrate
from contribution_service.screening import answer_statistics as answers
from contribution_service.screening.answer_statistics import SIGMAS_IN_EACH_HALF, Scope
from contribution_service.screening.check import Result
from contribution_service.screening.upload import Upload
from fedcore.models.state_dict import get_state
from fedcore.samples import Array

LEAST_VARIATION = 1e-6
STRAYING_VARIANCE = 20


def not_numbers(upload: Upload) -> Result:
    count = int(np.count_nonzero(~np.isfinite(upload.logits)))
    return Result("invalid", count, 0, "gave answers that are not numbers")


def constant(upload: Upload) -> Result | None:
    if answers.variation(upload.baseline.before) < LEAST_VARIATION:
        return None
    variation = answers.variation(upload.logits)
    evidence = "was constant: it gave one answer for every sample"
    return Result("constant", variation, LEAST_VARIATION, evidence, fails_below=True)


def wrong_labels(upload: Upload) -> Result:
    now, before, labels = _judged(upload)
    sigmas = answers.lead_of_wrong_labels(now, before, labels)
    if upload.submission.did_harm:
        # One round of wrong labels only dents a good joint model, but the dent has their shape.
        sigmas = max(sigmas, answers.lead_of_wrong_labels(now - before, 0 * before, labels))
    return Result("harmful", sigmas, SIGMAS_IN_EACH_HALF, "it favoured wrong labels")


def reversed_update(upload: Upload) -> Result | None:
    if not (upload.submission.did_harm or answers.gained_nothing(*_judged(upload))):
        return None
    sigmas, rows = np.inf, upload.seed_rows
    for half in answers.halves(upload.baseline.seeds.samples.labels[rows]):
        # An honest upload is usually cleared by the first half, at half the cost.
        if sigmas > SIGMAS_IN_EACH_HALF:
            sigmas = min(sigmas, _lead_of_reverse(upload, rows[half]))
    evidence = "it pointed the wrong way, and its reverse would have helped"
    return Result("harmful", sigmas, SIGMAS_IN_EACH_HALF, evidence)


def stray_statistics(upload: Upload) -> Result | None:
    """Batch-norm statistics that only suit images unlike the seeds are no fault."""
    if upload.baseline.is_audit:
        return None
    ratio = answers.variance_ratio(upload.model, upload.baseline.start)
    if ratio > STRAYING_VARIANCE:
        network = upload.runner.load(upload.model)
        recalibrate(network, upload.baseline.seeds.samples.features[upload.seed_rows])
        ratio = min(ratio, answers.variance_ratio(upload.model, get_state(network)))
    evidence = "its batch-norm statistics suit no data like the seeds"
    return Result("harmful", ratio, STRAYING_VARIANCE, evidence)


def lost_skill(upload: Upload) -> Result | None:
    if upload.baseline.is_audit:
        return None
    scope, proven = scope_of(upload, upload.seed_rows), upload.submission.proven_quality
    now, before, labels = _judged(upload)
    sigmas = answers.skill_lost(now, before, labels, scope.shares, proven)
    if sigmas > SIGMAS_IN_EACH_HALF:
        now = scope.within(upload.recalibrated_answer(upload.model, upload.seed_rows))
        sigmas = answers.skill_lost(now, before, labels, scope.shares, proven)
    evidence = "it undid much of what the joint model had learned"
    return Result("harmful", sigmas, SIGMAS_IN_EACH_HALF, evidence)


def scope_of(upload: Upload, rows: Array) -> Scope:
    labels, submission = upload.baseline.seeds.samples.labels[rows], upload.submission
    counts = np.array(submission.label_counts, float)
    return Scope.of(labels, counts, believed=not submission.shares_doubted)


def _judged(upload: Upload) -> tuple[Array, Array, Array]:
    """The answers after and before, and the labels, within the site's scope."""
    rows = upload.seed_rows
    scope = scope_of(upload, rows)
    now, before = (scope.within(each[rows]) for each in (upload.logits, upload.baseline.before))
    return now, before, scope.labels


def _lead_of_reverse(upload: Upload, rows: Array) -> float:
    scope, baseline, model = scope_of(upload, rows), upload.baseline, upload.model
    if not len(scope.rows):
        return 0.0
    mirror = model | {name: 2 * baseline.start[name] - model[name] for name in baseline.weights}
    mirrored = scope.within(upload.recalibrated_answer(mirror, rows))

    def lead_over(rival: Array) -> float:
        return answers.advantage(mirrored, scope.within(rival), scope.labels)

    lead = np.inf
    # The start comes first: its answers are shared, and usually settle the matter.
    if not upload.submission.did_harm:
        lead = lead_over(baseline.recalibrated_answer(upload.runner, rows))
    if lead > SIGMAS_IN_EACH_HALF:
        lead = min(lead, lead_over(upload.recalibrated_answer(model, rows)))
    return lead


CHECKS = (wrong_labels, reversed_update, stray_statistics, lost_skill)
