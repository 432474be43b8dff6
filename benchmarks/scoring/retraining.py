"""The test accuracy of every coalition of a few unlike sites, each trained from the start."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Case, Document
from benchmarks.scoring.rivals import Coalition, Exchange
from contribution_service.initial_models import draw_start
from coordinator.rounds.recipes import round_recipe
from fedcore.data import load_samples
from fedcore.messages.tasks import Task, TaskId
from fedcore.models.networks import build_classifier
from fedcore.models.state_dict import set_state
from fedcore.models.tensors import Tensors
from fedcore.samples import Samples
from fedcore.settings.defaults import learning_rate
from fedcore.settings.file import parse_settings
from fedcore.training.loop import predict_logits
from fedmerit.launch.prepare import prepared
from participant.core import Site

TABLE_SITES: list[Document] = [
    {"name": "large", "samples": 1500},
    {"name": "medium", "samples": 500},
    {"name": "small", "samples": 100},
    {"name": "noisy-20", "samples": 500, "wrong_labels": 0.2},
    {"name": "noisy-40", "samples": 1000, "wrong_labels": 0.4},
    {"name": "noisy-60", "samples": 500, "wrong_labels": 0.6},
    {"name": "skewed", "samples": 500, "dirichlet": 0.5},
    {"name": "two-classes", "samples": 500, "classes": 2},
]
IMAGE_SITES: list[Document] = [
    {"name": "large", "samples": 500},
    {"name": "medium", "samples": 200},
    {"name": "small", "samples": 100},
    {"name": "noisy-30", "samples": 300, "wrong_labels": 0.3},
    {"name": "noisy-60", "samples": 200, "wrong_labels": 0.6},
    {"name": "three-classes", "samples": 200, "classes": 3},
]


class World:
    """Plain FedAvg over any coalition. Each `repeat` has its own start and order of batches."""

    def __init__(self, bench: Bench, case: Case, repeat: int = 0) -> None:
        images = not case.source.label
        if images:
            document = bench.document(case, IMAGE_SITES, rounds=7, test_samples=2000)
            document["split"]["data"] = _half_size(document["split"]["data"], bench.work)
        else:
            document = bench.document(case, TABLE_SITES, rounds=10, test_samples=6000)
        # Its recipe is the same for every site and round, as that of `_upload` is.
        document["model"] = {"name": "plain"}
        name = f"coalitions-{case}"
        with prepared(parse_settings(document, bench.data), bench.work / name) as folder:
            settings, self.schema = folder.settings(), folder.schema()
        self._saved = folder.root / f"accuracies-{repeat}.json"
        assert settings.task.test_data
        self._test = load_samples(settings.task.test_data, self.schema)
        self.seeds = load_samples(settings.task.seed_data[0].path, self.schema)
        self.samples = {site.name: load_samples(site.data, self.schema) for site in settings.sites}
        self.sizes = [len(samples) for samples in self.samples.values()]
        federation = settings.federation(self.schema)
        self._model = build_classifier(self.schema, federation.architecture)
        self._sites = [
            Site(name, samples, federation, secret=name.encode(), model=self._model)
            for name, samples in self.samples.items()
        ]
        self._rounds, self._offset = settings.training.rounds, 1000 * repeat
        seed = case.seed + self._offset
        self._origin = draw_start(self.schema, settings.model, seed, for_audit=False)
        recipe = round_recipe(
            settings, rate=learning_rate(settings, self.schema), number=1, samples=1, parameters=1
        )
        self._recipe = recipe.model_copy(update={"max_update_norm": None})

    def exchanges(self, coalition: Coalition) -> Iterator[Exchange]:
        members = sorted(coalition)
        sizes = [self.sizes[site] for site in members]
        exchange = Exchange(self._origin, [self._first_uploads[site] for site in members], sizes)
        yield exchange
        for number in range(2, self._rounds + 1):
            model = exchange.joint()
            uploads = [self._upload(site, number, model) for site in members]
            yield (exchange := Exchange(model, uploads, sizes))

    def accuracy(self, model: Tensors, samples: Samples) -> float:
        set_state(self._model, model)
        answers = predict_logits(self._model, samples.features).argmax(axis=1)
        return float(np.mean(answers == samples.labels))

    def retrained(self) -> dict[Coalition, float]:
        sites = range(len(self.sizes))
        coalitions = [
            frozenset(group)
            for size in range(len(sites) + 1)
            for group in combinations(sites, size)
        ]
        if not self._saved.exists():
            self._saved.write_text(json.dumps([self._retrain(group) for group in coalitions]))
        return dict(zip(coalitions, json.loads(self._saved.read_text()), strict=True))

    def _retrain(self, coalition: Coalition) -> float:
        *_, last = self.exchanges(coalition)
        return self.accuracy(last.joint(), self._test)

    @cached_property
    def _first_uploads(self) -> list[Tensors]:
        return [self._upload(site, 1, self._origin) for site in range(len(self.sizes))]

    def _upload(self, site: int, number: int, model: Tensors) -> Tensors:
        task = Task(
            id=TaskId(round=number, kind="train"),
            start_model="",
            seed=number + self._offset,
            recipe=self._recipe,
        )
        return self._sites[site].perform(task, model)


def _half_size(source: Path, work: Path) -> Path:
    """Images of half the width and height train nearly four times as fast."""
    path = work / f"half-{source.name}"
    if not path.exists():
        with np.load(source) as file:
            parts = dict(file)
        count, height, width, channels = parts["images"].shape
        blocks = parts["images"].reshape(count, height // 2, 2, width // 2, 2, channels)
        parts["images"] = (blocks.sum(axis=(2, 4), dtype=np.uint16) // 4).astype(np.uint8)
        work.mkdir(parents=True, exist_ok=True)
        np.savez(path, **parts)
    return path
