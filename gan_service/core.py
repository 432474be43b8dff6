"""Generates exam samples from the seed set and a joint model.

What takes long to import waits for the first exam, which some runs never order.
"""

import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from fedcore.errors import InvalidInput, NotFound
from fedcore.messages.schema import Schema
from fedcore.messages.scoring import ExamOrder, GanProgress
from fedcore.models.store import ModelStore
from fedcore.models.tensors import ModelLayout
from fedcore.samples import Samples
from fedcore.settings import Settings
from gan_service.exam_file import read_exam, write_exam
from gan_service.recipe import recipe_for


class ExamGenerator:
    """An exam depends on its order alone, so a restarted service writes the same one."""

    def __init__(self, settings: Settings, schema: Schema, models: ModelStore, cache: Path) -> None:
        self._settings, self._schema, self._models = settings, schema, models
        self._exam_file = cache / "latest.exam"
        self._recipe = recipe_for(settings)
        self._latest = read_exam(self._exam_file)
        self._training = threading.Lock()

    def train(self, order: ExamOrder) -> Iterator[GanProgress]:
        """The last progress has the number of samples of each class."""
        with self._training:
            if not self._latest or self._latest[0] != order:
                from gan_service.generation import generate_exam

                joint = self._models.read(order.joint_model)
                samples = yield from generate_exam(self._settings, self._schema, joint, order.seed)
                self._latest = order, samples
                write_exam(self._exam_file, *self._latest)
            counts = self._latest[1].label_counts(len(self._schema.classes))
        yield GanProgress(step=self._recipe.steps, steps=self._recipe.steps, sample_counts=counts)

    @cached_property
    def model_layout(self) -> ModelLayout:
        from fedcore.models.networks import blank_classifier
        from fedcore.models.state_dict import take_state

        model = self._settings.model
        return ModelLayout.of(
            take_state(blank_classifier(self._schema, model.architecture, model.code))
        )

    def samples(self, class_name: str, order: ExamOrder | None = None) -> Samples:
        """One class of the exam that was ordered, or of the latest."""
        if class_name not in self._schema.classes:
            known = ", ".join(self._schema.classes[:20])
            raise InvalidInput(f"There is no class {class_name[:100]!r}. The classes are: {known}.")
        latest = self._latest
        if not latest or order not in (None, latest[0]):
            raise NotFound("That exam has not been generated. Train the GAN first.")
        return latest[1].take(latest[1].labels == self._schema.classes.index(class_name))
