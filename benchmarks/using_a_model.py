"""python -m benchmarks.using_a_model DATA: probabilities, explanations and raw-column export."""

import io
import logging
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
import pyarrow.csv
import torch
import typer

import fedmerit
from benchmarks.harness import print_table
from fedcore.samples import Array
from fedmerit.cli.formats.prediction_csv import write_predictions
from fedmerit.inference import explanation

LENDERS = ("big", "prime", "subprime", "youth", "senior")
COMPARED_ROWS, REFERENCE_PASSES, TIMED_ROWS = 300, 2_500, 100_000


def main(data: Path, work: Path = Path("runs/benchmarks"), seeds: int = 5) -> None:
    test, rows = data / "lenders/test.csv", []
    for seed in range(1, seeds + 1):
        model = _trained(data / "lenders", work / f"using-lenders-{seed}", seed)
        figures, balanced = model.evaluate(test), model.evaluate(test, decision="balanced")
        late = figures.classes[1]
        values = [late.rate, late.mean_probability, figures.calibration_error, figures.accuracy]
        rows.append([*values, balanced.balanced_accuracy, *_agreement(model, test)])
    header = ["Seed", "Rate", "Mean probability", "Calibration error", "Accuracy"]
    header += ["Balanced accuracy, balanced decision", "Same first reason", "Same four reasons"]
    named = {str(at): row for at, row in enumerate(rows, 1)} | {"Mean": np.mean(rows, 0).tolist()}
    print_table(
        "lenders", header, [[name, *(f"{x:.3f}" for x in row)] for name, row in named.items()]
    )
    columns = {name: np.resize(cells, TIMED_ROWS) for name, cells in _columns(test).items()}
    for explain in (False, True):
        start = time.process_time()
        write_predictions(model.predict_in_pieces(columns, explain=explain), io.BytesIO(), 4)
        print(f"{TIMED_ROWS:,} rows, {explain=}: {time.process_time() - start:.1f} processor s")
    _export(model, test, work)
    bank, out = data / "bank-marketing.csv", work / "using-bank"
    split = {"data": bank, "seed_samples": 200}
    groups = [{"name": "site", "sites": 5, "samples": 860}]
    _export(_run({"task": {"label": "y"}, "split": split, "groups": groups}, out), bank, work)


def _trained(folder: Path, out: Path, seed: int) -> fedmerit.Model:
    task = {
        "seed_data": folder / f"seed-{seed}.csv",
        "label": "Y",
        "test_data": folder / "test.csv",
    }
    sites = [{"name": name, "data": folder / f"{name}.csv"} for name in LENDERS]
    return _run({"task": task, "training": {"random_seed": seed}, "sites": sites}, out)


def _run(settings: dict[str, Any], out: Path) -> fedmerit.Model:
    if not (out / "model.safetensors").exists():
        fedmerit.simulate(settings, out)
    return fedmerit.load_model(out)


def _columns(path: Path) -> dict[str, Array]:
    delimiter = ";" if path.name.startswith("bank") else ","
    table = pyarrow.csv.read_csv(path, parse_options=pyarrow.csv.ParseOptions(delimiter=delimiter))
    return {name: np.array(cells) for name, cells in table.to_pydict().items()}


def _agreement(model: fedmerit.Model, test: Path) -> tuple[float, float]:
    """With explanations from many times as many orders."""
    columns = {name: cells[:COMPARED_ROWS] for name, cells in _columns(test).items()}
    quick = model.predict(columns, explain=True).explanation
    with patch.object(explanation, "PASSES", REFERENCE_PASSES):
        slow = model.predict(columns, explain=True).explanation
    assert quick and slow
    ours, theirs = quick.strongest(4), slow.strongest(4)
    shared = (ours[:, :, None] == theirs[:, None, :]).any(axis=2)
    return float(np.mean(ours[:, 0] == theirs[:, 0])), float(shared.mean())


def _export(model: fedmerit.Model, path: Path, work: Path) -> None:
    """A tenth of the cells is emptied, and a tenth of the categories is respelt or unknown."""
    random, cells, columns = np.random.default_rng(1), _columns(path), {}
    for column in model.schema.used_columns:
        values, draw = cells[column.name], random.random(len(cells[column.name]))
        if column.type == "number":
            columns[column.name] = np.where(draw < 0.1, np.nan, values)
        else:
            text = values.astype(str)
            changes = [np.array(""), np.char.add(np.char.upper(text), " "), np.array("never seen")]
            columns[column.name] = np.select([draw < 0.1, draw < 0.15, draw < 0.2], changes, text)
    graph, _ = model.export(work / "columns.onnx", columns=True)
    (served,) = onnxruntime.InferenceSession(graph).run(None, columns)
    gap = np.abs(served - model.predict(columns).probabilities).max()
    print(f"{path.name}: onnxruntime differs from predict by at most {gap:.1e}")


if __name__ == "__main__":
    logging.getLogger("fedmerit.data").disabled = True
    torch.set_num_threads(1)
    typer.run(main)
