"""What the checks look at: an upload, and the model that it began as."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from contribution_service.initial_models import ModelStructure
from contribution_service.runner import ModelRunner
from contribution_service.scoring.exam import ExamSamples
from contribution_service.screening import update_statistics as updates
from fedcore.messages.scoring import Submission
from fedcore.models.tensors import Tensors
from fedcore.samples import Array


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

    @property
    def is_audit(self) -> bool:
        return self.fresh is not None

    @property
    def name(self) -> str:
        return "the audit's start" if self.is_audit else "the joint model"

    def recalibrated_answer(self, runner: ModelRunner, rows: Array) -> Array:
        if (key := rows.tobytes()) not in self._recalibrated:
            features = self.seeds.samples.features[rows]
            self._recalibrated[key] = runner.recalibrated_answer(self.start, features)
        return self._recalibrated[key]


class Upload:
    """One site's model. It is run on the seeds only when a check asks for its answers."""

    def __init__(
        self, runner: ModelRunner, baseline: Baseline, submission: Submission, model: Tensors
    ) -> None:
        self.runner, self.baseline, self.submission = runner, baseline, submission
        self.model, self.update = model, baseline.probe.update(model)
        self.norm, sketch = updates.measure_update(model, baseline.start, baseline.weights)
        self.sketch = np.concatenate([sketch, baseline.sketch + sketch])
        self.seed_rows = baseline.seeds.for_site(submission.site)

    @cached_property
    def logits(self) -> Array:
        return self.runner.answer(self.model, self.baseline.seeds.samples.features)

    def recalibrated_answer(self, model: Tensors, rows: Array) -> Array:
        return self.runner.recalibrated_answer(model, self.baseline.seeds.samples.features[rows])
