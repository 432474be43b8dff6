"""Users' own data: accuracy against pooled training, and how reading and predicting grow.

python -m benchmarks.own_data accuracy DATA   # holds bank-marketing.csv and credit-default.csv
python -m benchmarks.own_data growth
"""

import logging
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch
import typer
from PIL import Image

import fedmerit
from contribution_service.scoring.skill import accuracies
from fedcore.data import infer_schema, load_samples, open_dataset
from fedcore.messages.schema import Schema
from fedcore.messages.tasks import Architecture, Recipe
from fedcore.models.model_file import ModelCard
from fedcore.models.networks import build_classifier
from fedcore.samples import concatenate
from fedcore.settings.file import parse_settings
from fedcore.system.run_folder import RunFolder
from fedcore.training.device import seeded
from fedcore.training.loop import predict_logits, train
from fedmerit.cli.formats.prediction_csv import write_predictions
from fedmerit.launch.prepare import prepared

TABLES = {"bank-marketing.csv": "y", "credit-default.csv": "Y"}
SITES, SEED_SAMPLES, TEST_SHARE = 5, 200, 0.2
TUNING_SEEDS, REPORTED_SEEDS = range(100, 104), range(10)
POOLED_RECIPES = [
    Recipe(optimiser="adam", learning_rate=rate, batch_size=32, **length)
    for rate in (0.0001, 0.0003, 0.001, 0.003)
    for length in [
        *({"epochs": epochs, "balance_classes": True} for epochs in (1, 3, 8, 20, 40)),
        *({"steps": steps} for steps in (300, 1000, 3000)),
    ]
]
MOST_POOLED_STEPS = 6000

app = typer.Typer(help=__doc__, add_completion=False, rich_markup_mode=None)


@app.command()
def accuracy(data: Path) -> None:
    """Balanced accuracy of a federation with default settings, and of the pooled model, tuned."""
    for name, label in TABLES.items():
        splits = partial(_federation, data / name, label)
        batches = SITES * splits(0)["groups"][0]["samples"] / 32
        recipes = [one for one in POOLED_RECIPES if one.epochs * batches <= MOST_POOLED_STEPS]
        tuning = [_pooled(splits(seed), recipes, seed) for seed in TUNING_SEEDS]
        best = recipes[int(np.mean(tuning, axis=0).argmax())]
        federated = [_federated(splits(seed)) for seed in REPORTED_SEEDS]
        print(f"{name}: mean ± standard deviation of {len(federated)} splits")
        print(f"  federated: {_spread(federated)}")
        for rows, with_seeds in (("the sites' rows", False), ("the seed rows too", True)):
            pooled = [_pooled(splits(s), [best], s, with_seeds)[0] for s in REPORTED_SEEDS]
            gaps = [ours - theirs for ours, theirs in zip(federated, pooled, strict=True)]
            print(f"  pooled, on {rows}: {_spread(pooled)}, gap {_spread(gaps)}")
        print(f"  pooled with {best.model_dump(exclude_defaults=True)}", flush=True)


def _federation(path: Path, label: str, seed: int) -> dict[str, Any]:
    rows = len(open_dataset(path, label))
    test = round(TEST_SHARE * rows)
    return {
        "task": {"label": label},
        "training": {"random_seed": seed},
        "split": {"data": path, "seed_samples": SEED_SAMPLES, "test_samples": test},
        "groups": [
            {"name": "site", "sites": SITES, "samples": (rows - test - SEED_SAMPLES) // SITES}
        ],
    }


def _federated(document: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as out:
        report = fedmerit.simulate(document, out)
        test = RunFolder(Path(out)).settings().task.test_data
        assert test
        figures = fedmerit.load_model(out).evaluate(test, decision="balanced")
    if refused := [(entry.round, entry.refused) for entry in report.rounds if entry.refused]:
        print(f"  honest uploads were refused: {refused}")
    return figures.balanced_accuracy


def _pooled(
    document: dict[str, Any], recipes: list[Recipe], seed: int, with_seeds: bool = False
) -> list[float]:
    """Tested on the federation's test set. A federation itself never trains on the seed rows."""
    requested = parse_settings(document, Path.cwd())
    with tempfile.TemporaryDirectory() as out, prepared(requested, Path(out)) as folder:
        settings, schema = folder.settings(), folder.schema()
        files = [site.data.path for site in settings.sites]
        files += [file.path for file in settings.task.seed_data if with_seeds]
        samples = concatenate([load_samples(file, schema) for file in files])
        assert settings.task.test_data
        test = load_samples(settings.task.test_data, schema)
    results = []
    for recipe in recipes:
        with seeded(seed):
            model = build_classifier(schema, Architecture())
        train(model, samples, len(schema.classes), recipe, seed)
        results.append(float(accuracies(predict_logits(model, test.features), test.labels).mean()))
    return results


def _spread(values: list[float]) -> str:
    return f"{100 * mean(values):.1f} ± {100 * stdev(values):.1f}"


@app.command()
def growth() -> None:
    """Seconds of CPU time on generated data, the least of three tries. Imports are not counted."""
    for write, unit, sizes in (
        (_write_table, "rows × 25 columns", (100_000, 1_000_000)),
        (_write_images, "JPEG files of 32×32", (5_000, 50_000)),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            seeds = write(Path(scratch, "seed"), 200)
            schema = infer_schema([seeds], label="tier" if seeds.is_file() else "")
            for size in sizes:
                path = write(Path(scratch, str(size)), size)
                read = _cpu_seconds(partial(load_samples, path, schema))
                predict = _cpu_seconds(partial(_predict, path, schema))
                print(f"{size:,} {unit}: read {read:.2f}, predict {predict:.2f}", flush=True)


def _write_table(stem: Path, rows: int) -> Path:
    random, path = np.random.default_rng(0), stem.with_suffix(".csv")
    columns = {
        "id": np.arange(rows),
        **{f"amount {at}": random.lognormal(5, 2, rows).round(2) for at in range(12)},
        **{f"count {at}": random.integers(100, size=rows) for at in range(8)},
        **{
            f"kind {at}": random.choice(["north", "east", "south", "west"], rows) for at in range(3)
        },
        "tier": random.choice(["good", "ordinary", "premium"], rows),
    }
    pa.csv.write_csv(pa.table(columns), path)
    return path


def _write_images(folder: Path, count: int) -> Path:
    random = np.random.default_rng(0)
    for number in range(count):
        path = folder / str(number % 10) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(path)
    return folder


def _predict(path: Path, schema: Schema) -> None:
    """What the command does, from the file to CSV. An untrained model takes as long as any."""
    card = ModelCard(data_schema=schema, architecture=Architecture())
    model = fedmerit.Model(card, build_classifier(schema, card.architecture))
    with Path(os.devnull).open("wb") as output:
        write_predictions(model.predict_in_pieces(path), output, reasons=0)


def _cpu_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    logging.getLogger("fedmerit.data").disabled = True
    torch.set_num_threads(1)
    app()
