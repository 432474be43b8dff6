"""The policy that turns the checks' results into a finding, for a round's upload or an audit's."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from contribution_service.runner import ModelRunner
from contribution_service.screening import answer_statistics as answers
from contribution_service.screening import forgery, harm
from contribution_service.screening import update_statistics as updates
from contribution_service.screening.check import Result
from contribution_service.screening.upload import Baseline, Upload
from fedcore.messages.scoring import Fault, Finding, Submission
from fedcore.models.tensors import Tensors

__all__ = ["Baseline", "Inspection", "inspect", "with_copies"]

VANISHING_UPDATE = 0.01  # of the bound
# With fewer steps, an honest site's updates are much alike and may point anywhere.
FEWEST_TELLING_STEPS = 4
Verdict = tuple[Fault, str]


class Inspection(NamedTuple):
    finding: Finding
    update: updates.Blocks


def inspect(
    runner: ModelRunner, baseline: Baseline, submission: Submission, model: Tensors
) -> Inspection:
    is_small = submission.credited_samples < FEWEST_TELLING_STEPS * baseline.batch_size
    if is_small:
        submission = submission.model_copy(update={"previous_sketch": [], "did_harm": False})
    upload = Upload(runner, baseline, submission, model)
    verdict, update = _forgery(upload), upload.update
    # Where the loss is zero, honest updates vanish too, and what is left of them looks forged.
    if not baseline.is_audit and upload.norm < VANISHING_UPDATE * (submission.max_update_norm or 0):
        if answers.has_nothing_to_learn(baseline.before, baseline.seeds.samples.labels):
            verdict, update = None, []
        elif verdict and (is_small or np.count_nonzero(submission.label_counts) == 1):
            verdict = "invalid", "changed next to nothing"
    fault, detail = verdict or _harm(upload) or ("none", "")
    finding = Finding(
        site=submission.site,
        fault=fault,
        detail=detail,
        update_norm=min(upload.norm, np.finfo(float).max),
        sketch=upload.sketch.tolist() if fault == "none" and not baseline.is_audit else [],
    )
    return Inspection(finding, update)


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


def _forgery(upload: Upload) -> Verdict | None:
    failure = _first_failure(forgery.CHECKS, upload)
    if not failure or (failure.fault == "oversized" and _first_failure([harm.constant], upload)):
        return None
    return failure.fault, failure.evidence


def _harm(upload: Upload) -> Verdict | None:
    if failure := _first_failure([harm.not_numbers, harm.constant], upload):
        return failure.fault, failure.evidence
    if not len(harm.scope_of(upload, upload.seed_rows).rows):
        return None
    if not (failure := _first_failure(harm.CHECKS, upload)):
        return None
    submission = upload.submission
    # A site of one class can do such harm in good faith. That costs the round, and no more.
    excused = np.count_nonzero(submission.label_counts) == 1 and not submission.shares_doubted
    if excused and failure != harm.stray_statistics(upload):
        return "invalid", f"did not count: {failure.evidence}"
    return failure.fault, f"was harmful: {failure.evidence}"


def _first_failure(
    checks: Iterable[Callable[[Upload], Result | None]], upload: Upload
) -> Result | None:
    results = (check(upload) for check in checks)
    return next((result for result in results if result and result.failed), None)
