"""The published experiments, cut into sites as `simulate` cuts them."""

import tomllib
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.scoring.worth.consortium import Figure
from contribution_service.valuation.effective_samples import value_sites
from fedcore.data import infer_schema, load_samples
from fedcore.moments.feature_map import FeatureMap
from fedcore.moments.site import summarise
from fedcore.settings.file import parse_settings
from fedmerit.simulation.split import split_into_files

EXAMPLES = Path(__file__).parents[3] / "examples"
EXPERIMENTS = ("quantity", "wrong-labels", "noisy-pixels", "label-skew")


def published(data: Path, seed: int) -> Iterator[Figure]:
    for experiment in EXPERIMENTS:
        groups = _effective_samples(data, experiment, seed)
        for name, group in groups.items():
            yield Figure(f"{experiment}: mean effective samples of {name}", float(group.mean()))
        if experiment == "label-skew":
            means = [group.mean() for group in groups.values()]
            yield Figure(f"{experiment}: lowest mean over highest", min(means) / max(means), 0.85)
        else:
            pairs = [first[:, None] > second for first, second in combinations(groups.values(), 2)]
            yield Figure(f"{experiment}: pairs in order", float(np.mean(pairs)), least=0.99)


def _effective_samples(data: Path, experiment: str, seed: int) -> dict[str, np.ndarray]:
    document = tomllib.loads((EXAMPLES / f"{experiment}.toml").read_text())
    document["split"]["data"], document["training"]["random_seed"] = data, seed
    planned = parse_settings(document, EXAMPLES)
    with TemporaryDirectory() as folder:
        settings = split_into_files(planned, Path(folder))
        schema = infer_schema([seed_file := settings.task.seed_data[0].path])
        seeds = load_samples(seed_file, schema)
        feature_map = FeatureMap.fit(schema, seeds, seed)
        uploads = {
            site.name: summarise(feature_map, load_samples(site.data, schema), 100 * seed + at).copy
            for at, site in enumerate(settings.sites)
        }
    worths = value_sites(feature_map, seeds, uploads, {})
    return {
        group.name: np.array([worths[name].effective for name in group.site_names])
        for group in planned.groups
    }
