"""Checks that an upload came from training at all. One that does not apply returns None."""

import numpy as np

from contribution_service.screening import update_statistics as updates
from contribution_service.screening.check import Result
from contribution_service.screening.upload import Upload

BOUND_ROUNDING = 1.01


def wrong_start(upload: Upload) -> Result | None:
    if (fresh := upload.baseline.fresh) is None:
        return None
    cosine, needed = updates.descent(upload.model, upload.baseline.start, fresh)
    evidence = "was not trained from the audit's start"
    return Result("wrong_start", cosine, needed, evidence, fails_below=True)


def unchanged(upload: Upload) -> Result:
    changed = sum(int(np.count_nonzero(block)) for block in upload.update)
    evidence = f"was {upload.baseline.name}, unchanged (free riding)"
    return Result("unchanged", changed, 1, evidence, fails_below=True)


def noise(upload: Upload) -> Result:
    structure = min(
        updates.most_structure(upload.update),
        updates.structure_beyond(upload.update, upload.baseline.probe.start),
    )
    evidence = f"was {upload.baseline.name} with random noise in place of training (free riding)"
    return Result("noise", structure, updates.NOISE_SIGMAS, evidence, fails_below=True)


def replay_of_joint_step(upload: Upload) -> Result | None:
    if not (last_step := upload.baseline.last_step):
        return None
    structure = updates.structure_beyond(upload.update, last_step, upload.baseline.probe.start)
    evidence = "was a replay of the joint model's last step"
    return Result("replay", structure, updates.NOISE_SIGMAS, evidence, fails_below=True)


def replay_of_own_upload(upload: Upload) -> Result | None:
    earlier = np.array(upload.submission.previous_sketch)
    if earlier.shape != upload.sketch.shape:
        return None
    novelty = updates.novelty(upload.sketch, earlier)
    evidence = "was a replay of its own earlier upload"
    return Result("replay", novelty, updates.REPEAT_RESIDUAL, evidence, fails_below=True)


def oversized(upload: Upload) -> Result | None:
    if not (bound := upload.submission.max_update_norm):
        return None
    evidence = f"was scaled up, to {upload.norm / bound:.3g} times the largest update allowed"
    return Result("oversized", upload.norm / bound, BOUND_ROUNDING, evidence)


CHECKS = (wrong_start, unchanged, noise, replay_of_joint_step, replay_of_own_upload, oversized)
