"""The joint model's accuracy with and without cheats, beside other ways to aggregate."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import trim_mean

from benchmarks.harness import Bench, Case, Document, print_table
from fedcore.models.tensors import Tensors, read_tensors

ROUNDS = 8
HONEST_SITES = 14
CHEATS = ("label-flip", "sign-flip", "scale", "turncoat", "noisy-free-rider", "constant")


def trimmed(share: float, start: Path, uploads: Sequence[tuple[Path, float]]) -> Tensors:
    """Each value's mean without that share of the highest and of the lowest."""
    models = [read_tensors(path) for path, _ in uploads]
    return {
        name: np.asarray(trim_mean(np.stack([model[name] for model in models]), share), array.dtype)
        for name, array in read_tensors(start).items()
    }


def accuracies(bench: Bench, case: Case) -> dict[str, float]:
    size = case.source.site_size
    honest: list[Document] = [{"name": "honest", "sites": HONEST_SITES, "samples": size}]
    everyone = honest + [{"name": name, "samples": size, "behaviour": name} for name in CHEATS]
    runs: dict[str, tuple[list[Document], str, Document]] = {
        "FedAvg, honest sites": (honest, "none", {}),
        "audited, honest sites": (honest, "audited", {}),
        "audited": (everyone, "audited", {}),
        "FedAvg": (everyone, "none", {}),
        # Of twenty values, this leaves the middle two.
        "median": (everyone, "none", {"aggregator": partial(trimmed, 0.49)}),
        "trimmed mean": (everyone, "none", {"aggregator": partial(trimmed, 0.3)}),
    }
    results = {}
    for name, (groups, rule, hooks) in runs.items():
        document = bench.document(case, groups, rounds=ROUNDS, test_samples=5000, rule=rule)
        if rule == "audited":
            document["scoring"]["rounds"] = [
                3
            ]  # the default's second audit comes after the last mean
        results[name] = bench.run(f"joint-{case}-{name}", document, **hooks).accuracy
    return results


def report(bench: Bench, cases: list[Case]) -> None:
    results = [accuracies(bench, case) for case in cases]
    print_table(
        "Test accuracy in %, with 14 honest sites and, in the last four columns, 6 cheats",
        ["Data", *results[0]],
        (
            [case, *(f"{value:.1f}" for value in result.values())]
            for case, result in zip(cases, results, strict=True)
        ),
    )
