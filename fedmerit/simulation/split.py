"""One data set, shared out among a seed set, a test set and groups of sites."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from fedcore.data import Dataset, open_dataset
from fedcore.errors import InvalidInput
from fedcore.random_seeds import derive_seed
from fedcore.samples import Array
from fedcore.settings import Conduct, GroupSettings, SeedFile, Settings, SiteSettings
from fedcore.settings.source import Source


def split_into_files(settings: Settings, folder: Path) -> Settings:
    """Write the parts as ordinary files, and return settings that list them."""
    if not (split := settings.split):
        return settings
    task = settings.task
    data = open_dataset(
        split.data,
        task.label,
        image_size=task.image_size,
        ignore=task.ignore_columns,
        categories=task.read_as_categories,
    )
    random = np.random.default_rng(derive_seed(settings.training.random_seed, "split"))
    available = RowsByClass(data.labels, len(data.classes), random)
    (folder / "sites").mkdir(parents=True, exist_ok=True)

    def set_aside(counts: Array, name: str) -> Path:
        if counts.sum() >= len(data) or (counts > available.sizes).any():
            raise InvalidInput(f"{split.data} has too few samples for split.{name}_samples.")
        rows = available.remove(counts)
        return data.write(rows, data.labels[rows], folder / name)

    if not task.seed_data:
        even = apportion(split.seed_samples, np.ones(len(data.classes)))
        seeds = set_aside(np.minimum(even, np.maximum(available.sizes // 2, 1)), "seed")
        task = task.model_copy(update={"seed_data": [SeedFile(path=seeds)]})
    if split.test_samples and not task.test_data:
        test = set_aside(apportion(split.test_samples, available.sizes), "test")
        task = task.model_copy(update={"test_data": Source(path=test)})
    sites, rows_of = [], dict[str, Array]()
    for group in settings.groups:
        shared = _shared_rows(group, rows_of)
        for name in group.site_names:
            own = _draw_rows(data, available, group, group.samples - len(shared), random)
            rows = random.permutation(np.concatenate([shared, own])) if len(shared) else own
            path = _write_site(data, rows, group, random, folder / "sites" / name)
            conduct = group.model_dump(include=set(Conduct.model_fields))
            sites.append(SiteSettings(name=name, data=Source(path=path), **conduct))
            rows_of[name] = rows
    return settings.model_copy(
        update={"task": task, "sites": settings.sites + sites, "split": None, "groups": []}
    )


class RowsByClass:
    """Rows by class. Sites overlap only once all are drawn, and never hold a row twice."""

    def __init__(self, labels: Array, classes: int, random: np.random.Generator) -> None:
        self._random = random
        self._rows = [
            random.permutation(np.flatnonzero(labels == label)) for label in range(classes)
        ]
        self._drawn = [0] * classes

    @property
    def sizes(self) -> Array:
        return np.array([len(rows) for rows in self._rows])

    def remove(self, counts: Array) -> Array:
        taken = [rows[:count] for rows, count in zip(self._rows, counts, strict=True)]
        self._rows = [rows[count:] for rows, count in zip(self._rows, counts, strict=True)]
        return self._random.permutation(np.concatenate(taken))

    def draw(self, counts: Array) -> Array:
        drawn = []
        for label, count in enumerate(counts):
            if self._drawn[label] + count > len(self._rows[label]):
                self._random.shuffle(self._rows[label])
                self._drawn[label] = 0
            drawn.append(self._rows[label][self._drawn[label] :][:count].copy())
            self._drawn[label] += count
        return self._random.permutation(np.concatenate(drawn))


def apportion(total: int, weights: Array) -> Array:
    """Whole numbers in proportion to `weights` that sum to `total`."""
    bounds = np.rint(np.cumsum(weights) / np.sum(weights) * total).astype(int)
    return np.asarray(np.diff(bounds, prepend=0))


def _shared_rows(group: GroupSettings, rows_of: Mapping[str, Array]) -> Array:
    if not group.shares_with:
        return np.empty(0, int)
    if (theirs := rows_of.get(group.shares_with)) is None:
        raise InvalidInput(
            f"The group {group.name} shares with {group.shares_with!r}, which is no site of an "
            "earlier group."
        )
    count = round(group.samples * (1 if group.shared_fraction is None else group.shared_fraction))
    if count > len(theirs):
        raise InvalidInput(
            f"The group {group.name} shares {count:,} samples with {group.shares_with}, "
            f"which has only {len(theirs):,}."
        )
    return theirs[:count]


def _draw_rows(
    data: Dataset,
    available: RowsByClass,
    group: GroupSettings,
    samples: int,
    random: np.random.Generator,
) -> Array:
    classes = len(data.classes)
    if (group.classes or 0) > classes:
        raise InvalidInput(
            f"The group {group.name} has {group.classes} classes, but the data has {classes}."
        )
    held = random.permutation(classes) < (group.classes or classes)
    weights = available.sizes * held
    if samples > weights.sum():
        raise InvalidInput(
            f"Each site of {group.name} needs {samples:,} samples, "
            f"but its classes have only {weights.sum():,} left to share."
        )
    if group.dirichlet:
        weights = held * (random.dirichlet(np.full(classes, group.dirichlet)) + 1e-9)
    counts = random.multinomial(samples, weights / weights.sum())
    spare = np.maximum(available.sizes - counts, 0) * held
    if excess := np.maximum(counts - available.sizes, 0).sum():
        counts = np.minimum(counts, available.sizes) + apportion(excess, spare)
    return available.draw(counts)


def _write_site(
    data: Dataset, rows: Array, group: GroupSettings, random: np.random.Generator, stem: Path
) -> Path:
    if group.pixel_noise and not data.is_images:
        raise InvalidInput(f"The group {group.name} has pixel_noise, but the data is a table.")
    labels, classes = data.labels[rows], len(data.classes)
    wrong = round(group.wrong_labels * len(rows))
    labels[:wrong] = (labels[:wrong] + random.integers(1, classes, wrong)) % classes
    order = random.permutation(len(rows))
    noise = partial(_add_pixel_noise, group.pixel_noise, random) if group.pixel_noise else None
    return data.write(rows[order], labels[order], stem, noise)


def _add_pixel_noise(share: float, random: np.random.Generator, images: Array) -> Array:
    """That share of the pixels gets a random colour."""
    hit = random.random((*images.shape[:3], 1), np.float32) < share
    return np.where(hit, random.integers(0, 256, images.shape, np.uint8), images)
