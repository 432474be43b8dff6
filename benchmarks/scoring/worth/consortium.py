"""Sites cut from the benchmark data and valued by the product's own functions, with no training."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.scoring.worth.raw_data import RawData, read_images, read_tables
from contribution_service.valuation.effective_samples import value_sites
from fedcore.models.tensors import Tensors
from fedcore.moments.feature_map import FeatureMap
from fedcore.moments.site import summarise
from fedcore.moments.worth import Worth
from fedcore.samples import Samples
from fedmerit.simulation.attacks.padding import Rows

SEEDS = 200
TABLES = {
    "customers": ("customers.csv", "tier", None),
    "credit": ("credit-default.csv", "Y", None),
    "bank": ("bank-marketing.csv", "y", None),
    "three codes": ("customers.csv", "tier", ["status_2", "education", "sex"]),
    "three numbers": ("credit-default.csv", "Y", ["X1", "X5", "X6"]),
    "lenders": ("lenders/*.csv", "Y", None),
    "hospitals": ("hospitals/*.csv", "disease", None),
}


class Figure(NamedTuple):
    name: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    @property
    def limits(self) -> str:
        bounds = {"≥": self.least, "≤": self.most}.items()
        return ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if math.isfinite(bound))


@cache
def read(folder: Path, name: str) -> RawData:
    if name not in TABLES:
        return read_images(folder / f"{name}-train.npz")
    pattern, label, columns = TABLES[name]
    return read_tables(sorted(folder.glob(pattern)), label, columns)


class Consortium:
    """The seeds are the file `seed_file`, or else drawn evenly from the classes."""

    def __init__(self, data: RawData, seed: int, seed_file: str = "") -> None:
        self.data, self.random = data, np.random.default_rng(seed)
        self.classes = len(data.classes)
        self._all = next(iter(data.parts.values()))
        self.site_size = 500 if len(self._all) > 10_000 else 300
        self._left = self.random.permutation(len(self._all))
        if seed_file:
            seeds = data.parts[seed_file]
        else:
            seeds = self.draw(SEEDS // self.classes, [0])
            for label in range(1, self.classes):
                seeds = seeds.followed_by(self.draw(SEEDS // self.classes, [label]))
        self.schema = data.schema(seeds)
        self.seeds = self.samples(seeds)
        self.feature_map = FeatureMap.fit(self.schema, self.seeds, seed)

    def peek(self, count: int, classes: Sequence[int] = ()) -> Rows:
        """Rows that no site holds yet. They stay in the pool."""
        return self._all.take(self._left[self._first(count, classes)])

    def draw(self, count: int, classes: Sequence[int] = ()) -> Rows:
        rows = self.peek(count, classes)
        self._left = np.delete(self._left, self._first(count, classes))
        return rows

    def samples(self, rows: Rows) -> Samples:
        return self.data.samples(rows, self.schema)

    def upload(self, rows: Rows) -> Tensors:
        return summarise(self.feature_map, self.samples(rows), int(self.random.integers(2**62)))

    def members(self, count: int, rows: int) -> dict[str, Tensors]:
        return {f"member-{at}": self.upload(self.draw(rows)) for at in range(count)}

    def value(self, uploads: Mapping[str, Tensors]) -> dict[str, Worth]:
        loaders = {name: upload.copy for name, upload in uploads.items()}
        return value_sites(self.feature_map, self.seeds, loaders, {})

    def _first(self, count: int, classes: Sequence[int]) -> np.ndarray:
        wanted = np.isin(self._all.labels[self._left], classes or range(self.classes))
        return np.flatnonzero(wanted)[:count]
