"""The centre's few real samples."""

import numpy as np

from fedcore.data import load_samples
from fedcore.samples import Array, Samples, concatenate
from fedcore.schema import Schema
from fedcore.settings import TaskSettings

# Every upload is run on the seeds in every round, and more than this sharpens nothing.
MOST_SEEDS = 10_000
FEWEST_KEPT_OF_A_CLASS = 20


def load_seeds(task: TaskSettings, schema: Schema) -> tuple[Samples, Array]:
    """The samples, and for each the site that supplied it, or "" if none did."""
    parts = [load_samples(file.path, schema) for file in task.seed_data]
    sources = np.repeat([file.site or "" for file in task.seed_data], [len(part) for part in parts])
    seeds = concatenate(parts)
    if len(seeds) <= MOST_SEEDS:
        return seeds, sources
    order = np.random.default_rng(0).permutation(len(seeds))
    each = max(FEWEST_KEPT_OF_A_CLASS, MOST_SEEDS // len(schema.classes))
    rows = np.sort(
        np.concatenate(
            [order[seeds.labels[order] == label][:each] for label in np.unique(seeds.labels)]
        )
    )
    return seeds.take(rows), sources[rows]
