"""Each measure against exact Shapley values, from retraining all 256 coalitions of 8 sites."""

import json
from collections.abc import Iterator
from functools import cache, partial
from itertools import combinations

import loky
import numpy as np
from scipy.stats import pearsonr, spearmanr
from torch import Tensor, nn

from benchmarks.harness import Bench, Case, Document, Outcome, print_table
from benchmarks.scoring import rivals
from benchmarks.scoring.rivals import Coalition, Exchange
from contribution_service.initial_models import draw_start
from coordinator.rounds.recipes import round_recipe
from fedcore.data import load_samples
from fedcore.messages.tasks import Task, TaskId
from fedcore.models.networks import build_classifier
from fedcore.models.state_dict import set_state
from fedcore.models.tensors import Tensors
from fedcore.samples import Samples
from fedcore.system.cpu import process_environment, usable_cores
from fedcore.system.run_folder import RunFolder
from fedcore.training.loop import predict_logits
from participant.core import Site

ROUNDS = 10
TEST_SAMPLES = 6000
SITES: list[Document] = [
    {"name": "large", "samples": 1500},
    {"name": "medium", "samples": 500},
    {"name": "small", "samples": 100},
    {"name": "noisy-20", "samples": 500, "wrong_labels": 0.2},
    {"name": "noisy-40", "samples": 1000, "wrong_labels": 0.4},
    {"name": "noisy-60", "samples": 500, "wrong_labels": 0.6},
    {"name": "skewed", "samples": 500, "dirichlet": 0.5},
    {"name": "two-classes", "samples": 500, "classes": 2},
]
EVERYONE = frozenset(range(len(SITES)))


class World:
    """Plain FedAvg over any coalition of a run's sites."""

    def __init__(self, folder: RunFolder) -> None:
        settings, schema = folder.settings(), folder.schema()
        federation, seed = settings.federation(schema), settings.training.random_seed
        assert settings.task.test_data
        self.test = load_samples(settings.task.test_data, schema)
        self.seeds = load_samples(settings.task.seed_data[0].path, schema)
        self._sites = [
            Site(site.name, load_samples(site.data, schema), federation, secret=site.name.encode())
            for site in settings.sites
        ]
        self.sizes = [site.claim().samples for site in self._sites]
        self._model = build_classifier(schema, federation.architecture)
        self._origin = draw_start(schema, settings.model, seed, for_audit=False)
        recipe = round_recipe(settings, images=False, number=1, samples=1, parameters=1)
        self._recipe = recipe.model_copy(update={"max_update_norm": None})

    def exchanges(self, coalition: Coalition) -> Iterator[Exchange]:
        model, members = self._origin, sorted(coalition)
        for number in range(1, ROUNDS + 1):
            task = Task(
                id=TaskId(round=number, kind="train"),
                start_model="",
                seed=number,
                recipe=self._recipe,
            )
            uploads = [self._sites[site].perform(task, model) for site in members]
            yield (exchange := Exchange(model, uploads, [self.sizes[site] for site in members]))
            model = exchange.mean(frozenset(range(len(members))))

    def accuracy(self, model: Tensors, samples: Samples) -> float:
        set_state(self._model, model)
        return float(
            np.mean(predict_logits(self._model, samples.features).argmax(axis=1) == samples.labels)
        )


_world = cache(World)


def _retrain(folder: RunFolder, coalition: Coalition) -> float:
    world = _world(folder)
    *_, last = world.exchanges(coalition)
    return world.accuracy(last.mean(frozenset(range(len(coalition)))), world.test)


def true_values(folder: RunFolder) -> list[float]:
    saved = folder.root / "shapley.json"
    if not saved.exists():
        coalitions = [
            frozenset(group)
            for size in range(len(SITES) + 1)
            for group in combinations(EVERYONE, size)
        ]
        pool = loky.get_reusable_executor(usable_cores(), env=process_environment(1))
        worth = dict(zip(coalitions, pool.map(partial(_retrain, folder), coalitions), strict=True))
        saved.write_text(json.dumps(rivals.exact_shapley(worth, len(SITES)).tolist()))
    return list(json.loads(saved.read_text()))


def _run_counting(bench: Bench, case: Case, rule: str) -> tuple[Outcome, int]:
    """The run, and all that the centre passed through a classifier, in passes of the seed set.

    Sites train in other processes, and passes over the test data are taken off.
    """
    document = bench.document(case, SITES, rounds=ROUNDS, test_samples=TEST_SAMPLES, rule=rule)
    batches: list[int] = []

    def count(module: nn.Module, inputs: object, output: Tensor) -> None:
        if isinstance(module, nn.Sequential) and output.shape[1] == case.source.classes:
            batches.append(len(output))

    with nn.modules.module.register_module_forward_hook(count):
        outcome = bench.run(f"shapley-{case}-{rule}", document)
    saved = outcome.folder.root / "passes.json"
    if batches:
        seeds = sum(entry.seeds for entry in outcome.report.exam)
        saved.write_text(str(round((sum(batches) - ROUNDS * TEST_SAMPLES) / seeds)))
    return outcome, int(saved.read_text())


def _column(outcome: Outcome, field: str) -> list[float]:
    return [getattr(outcome.site(site["name"]), field) for site in SITES]


def measures(bench: Bench, case: Case) -> tuple[list[float], dict[str, tuple[list[float], int]]]:
    """The truth, and for each measure its values and its passes of the seed set."""
    audited, audited_passes = _run_counting(bench, case, "audited")
    basic, basic_passes = _run_counting(bench, case, "basic")
    world, random = _world(audited.folder), np.random.default_rng(case.seed)
    exchanges = list(world.exchanges(EVERYONE))
    found = {
        f"audited: {field}": (_column(audited, field), audited_passes)
        for field in ("contribution", "quality")
    }
    for name, method in (
        ("leave-one-out", rivals.leave_one_out),
        ("GTG-Shapley", partial(rivals.gtg_shapley, random=random)),
    ):
        values, runs = np.zeros(len(SITES)), 0
        for exchange in exchanges:
            utility = cache(
                lambda group, exchange=exchange: world.accuracy(exchange.mean(group), world.seeds)
            )
            values += method(utility, len(SITES))
            runs += utility.cache_info().currsize
        found[name] = values.tolist(), runs
    found["update cosine"] = (
        np.mean([rivals.update_cosines(entry) for entry in exchanges], axis=0).tolist(),
        0,
    )
    found["sample count"] = [float(size) for size in world.sizes], 0
    found["basic"] = _column(basic, "contribution"), basic_passes
    return true_values(audited.folder), found


def report(bench: Bench, cases: list[Case]) -> None:
    results = [measures(bench, case) for case in cases if case.source.label]
    rows = []
    for name in results[0][1]:
        ranks, lines = (
            [statistic(truth, found[name][0]).statistic for truth, found in results]
            for statistic in (spearmanr, pearsonr)
        )
        cells = [
            f"{np.mean(values):.2f} ({', '.join(f'{value:.2f}' for value in values)})"
            for values in (ranks, lines)
        ]
        rows.append([name, *cells, round(np.mean([found[name][1] for _, found in results]))])
    print_table(
        "Against exact Shapley values: the mean (and each seed)",
        ["Measure", "Spearman", "Pearson", "Passes of the seed set"],
        rows,
    )
