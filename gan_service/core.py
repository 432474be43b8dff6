"""Generates exam samples from the seed set and a joint model."""

import threading
from collections.abc import Iterator
from pathlib import Path

from fedcore.assessment import ExamOrder, GanProgress
from fedcore.errors import InvalidInput, NotFound
from fedcore.hardware import seeded
from fedcore.model_store import ModelStore
from fedcore.networks import build_classifier
from fedcore.samples import Samples
from fedcore.schema import Schema
from fedcore.seed_set import load_seeds
from fedcore.settings import Settings
from fedcore.state import set_state
from gan_service.exam_file import read_exam, write_exam
from gan_service.images import ImageMedium
from gan_service.medium import Medium
from gan_service.pool import SamplePool
from gan_service.recipe import recipe_for
from gan_service.tables import TableMedium
from gan_service.trainer import GanTrainer

PROGRESS_EVERY = 25
DRAWS_FOR_EACH_PLACE = 5


class ExamWriter:
    """An exam depends on its order alone, so a restarted service writes the same one."""

    def __init__(self, settings: Settings, schema: Schema, models: ModelStore, cache: Path) -> None:
        self._settings, self._schema, self._models = settings, schema, models
        self._seeds = seeds = load_seeds(settings.task, schema)[0]
        self._exam_file = cache / "latest.exam"
        self._recipe = recipe_for(settings)
        self._medium: Medium = ImageMedium(seeds) if schema.image else TableMedium(seeds, schema)
        self._latest = read_exam(self._exam_file)
        self._training = threading.Lock()

    def train(self, order: ExamOrder) -> Iterator[GanProgress]:
        """The last progress has the number of samples of each class."""
        with self._training:
            if not self._latest or self._latest[0] != order:
                pool = SamplePool(
                    self._seeds,
                    len(self._schema.classes),
                    self._recipe.samples_per_class,
                    order.seed,
                )
                yield from self._fill(pool, order)
                self._latest = order, pool.draw(distinct=self._recipe.conditional)
                write_exam(self._exam_file, *self._latest)
            counts = self._latest[1].label_counts(len(self._schema.classes))
        yield GanProgress(step=self._recipe.steps, steps=self._recipe.steps, sample_counts=counts)

    def samples(self, class_name: str, order: ExamOrder | None = None) -> Samples:
        """One class of the exam that was ordered, or of the latest."""
        if class_name not in self._schema.classes:
            known = ", ".join(self._schema.classes[:20])
            raise InvalidInput(f"There is no class {class_name[:100]!r}. The classes are: {known}.")
        latest = self._latest
        if not latest or order not in (None, latest[0]):
            raise NotFound("That exam has not been generated. Train the GAN first.")
        return latest[1].take(latest[1].labels == self._schema.classes.index(class_name))

    def _fill(self, pool: SamplePool, order: ExamOrder) -> Iterator[GanProgress]:
        recipe = self._recipe
        with seeded(0):
            joint = build_classifier(
                self._schema, self._settings.model.architecture, self._settings.model.code
            )
        set_state(joint, self._models.read(order.joint_model))
        trainer = GanTrainer(self._medium, self._seeds, joint, recipe, order.seed)
        for step in range(recipe.steps):
            generated, generator_loss, discriminator_loss = trainer.step(step)
            # At any one step the generator draws few kinds of sample; over time it draws many.
            if recipe.conditional and step >= recipe.steps // 5:
                pool.offer(generated)
            if step % PROGRESS_EVERY == 0:
                yield GanProgress(
                    step=step,
                    steps=recipe.steps,
                    generator_loss=generator_loss,
                    discriminator_loss=discriminator_loss,
                )
        places = recipe.samples_per_class * len(self._schema.classes)
        for generated in trainer.generate_more(DRAWS_FOR_EACH_PLACE * places):
            if pool.is_full():
                break
            pool.offer(generated)
