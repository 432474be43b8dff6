"""The centre's few real samples."""

import numpy as np

from fedcore.data import load_samples
from fedcore.errors import InvalidInput
from fedcore.exam_size import most_of_a_class
from fedcore.messages.schema import Schema
from fedcore.samples import Array, Samples, concatenate
from fedcore.settings import TaskSettings
from fedcore.settings.values import composed

# Every upload is run on the seeds in every round, and more than this sharpens nothing.
MOST_SEEDS = 10_000


def load_seeds(task: TaskSettings, schema: Schema) -> tuple[Samples, Array]:
    """The samples, and for each the site that supplied it, or "" if none did."""
    parts = [load_samples(file, schema) for file in task.seed_data]
    sources = np.repeat(
        [composed(file.site or "") for file in task.seed_data], [len(part) for part in parts]
    )
    seeds = concatenate(parts)
    classes = len(schema.classes)
    most = min(MOST_SEEDS, classes * most_of_a_class(classes))
    if len(seeds) <= most:
        return seeds, sources
    order = np.random.default_rng(0).permutation(len(seeds))
    each = most // classes
    rows = np.sort(
        np.concatenate(
            [order[seeds.labels[order] == label][:each] for label in np.unique(seeds.labels)]
        )
    )
    return seeds.take(rows), sources[rows]


def check_suppliers(seeds: Samples, sources: Array, schema: Schema) -> None:
    for site in sorted(set(sources) - {""}):
        counts = np.bincount(seeds.labels[sources != site], minlength=len(schema.classes))
        if not counts.all():
            raise InvalidInput(
                f"Every seed sample of the class {schema.classes[counts.argmin()]!r} comes from "
                f"{site}, which may not be examined on its own samples. Add seeds from elsewhere."
            )
