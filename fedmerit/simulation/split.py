"""One data set, shared out among a seed set, a test set and groups of sites."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from fedcore.data import Dataset, open_dataset
from fedcore.data.messages import listed, warn
from fedcore.errors import InvalidInput
from fedcore.random_seeds import derive_seed
from fedcore.samples import Array
from fedcore.settings import Conduct, GroupSettings, SeedFile, Settings, SiteSettings
from fedcore.settings.source import Source
from fedcore.text import counted
from fedmerit.simulation.shuffled_rows import RowsByClass, apportion, within

SEEDS_OF_MANY_CLASSES = 4  # for each, if there are more classes than seed samples are asked for
NOTABLE_SHIFT = 0.1  # of a site's samples, moved to other classes than were drawn


def split_into_files(settings: Settings, folder: Path) -> Settings:
    """Write the parts as ordinary files, and return settings that list them."""
    if not (split := settings.split):
        return settings
    task = settings.task
    data = open_dataset(
        split.data,
        task.label,
        image_size=task.image_size,
        image_fit=task.image_fit,
        image_bits=task.image_bits,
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
        if not even.all():
            even[:] = SEEDS_OF_MANY_CLASSES
        seeds = set_aside(np.minimum(even, np.maximum(available.sizes // 2, 1)), "seed")
        task = task.model_copy(update={"seed_data": [SeedFile(path=seeds)]})
    if split.test_samples and not task.test_data:
        test = set_aside(apportion(split.test_samples, available.sizes), "test")
        task = task.model_copy(update={"test_data": Source(path=test)})
    sites, shifted, rows_of = [], [], dict[str, Array]()
    asked = sum(group.sites * (group.samples - _shared_count(group)) for group in settings.groups)
    is_enough = asked <= available.sizes.sum()
    for group in settings.groups:
        shared = _shared_rows(group, rows_of)
        for name in group.site_names:
            drawn, counts = _class_counts(available, group, shared, random, is_enough=is_enough)
            if np.maximum(drawn - counts, 0).sum() > NOTABLE_SHIFT * group.samples:
                shifted.append(name)
            own = available.draw(counts, shared)
            rows = random.permutation(np.concatenate([shared, own])) if len(shared) else own
            path = _write_site(data, rows, group, random, folder / "sites" / name)
            conduct = group.model_dump(include=set(Conduct.model_fields))
            sites.append(SiteSettings(name=name, data=Source(path=path), **conduct))
            rows_of[name] = rows
    _report(split.data.path, available, asked, shifted)
    return settings.model_copy(
        update={"task": task, "sites": settings.sites + sites, "split": None, "groups": []}
    )


def _report(path: Path, available: RowsByClass, asked: int, shifted: list[str]) -> None:
    if shifted:
        warn(
            path,
            f"some classes ran out, so {listed(shifted, 5)} got more of the others than their "
            "class mix gives. Ask for fewer samples to keep every mix.",
        )
    if repeated := int(np.count_nonzero(available.uses > 1)):
        left = available.sizes.sum()
        cause = (
            f"the sites ask for {asked:,} samples and only {left:,} are left for them"
            if asked > left
            else "the classes that some sites hold ran out"
        )
        warn(
            path,
            f"{cause}, so several sites have the same {counted(repeated, 'sample')}. Their holders "
            "split the pay for those. Ask for fewer samples to keep the sites apart.",
        )


def _shared_count(group: GroupSettings) -> int:
    fraction = 1 if group.shared_fraction is None else group.shared_fraction
    return round(group.samples * fraction) if group.shares_with else 0


def _shared_rows(group: GroupSettings, rows_of: Mapping[str, Array]) -> Array:
    if not group.shares_with:
        return np.empty(0, int)
    if (theirs := rows_of.get(group.shares_with)) is None:
        raise InvalidInput(
            f"The group {group.name} shares with {group.shares_with!r}, which is no site of an "
            "earlier group."
        )
    if (count := _shared_count(group)) > len(theirs):
        raise InvalidInput(
            f"The group {group.name} shares {count:,} samples with {group.shares_with}, "
            f"which has only {len(theirs):,}."
        )
    return theirs[:count]


def _class_counts(
    available: RowsByClass,
    group: GroupSettings,
    shared: Array,
    random: np.random.Generator,
    *,
    is_enough: bool,
) -> tuple[Array, Array]:
    """One site's own samples of each class: as they were drawn, and as they can be had.

    If the data `is_enough` for all sites, keeping them apart comes before a site's class mix.
    """
    sizes, unused = available.sizes_without(shared), available.unused
    classes, samples = len(sizes), group.samples - len(shared)
    if (wanted := group.classes or classes) > classes:
        raise InvalidInput(
            f"The group {group.name} has {group.classes} classes, but the data has {classes}."
        )
    held = random.permutation(classes) < wanted
    if is_enough and samples > unused @ held:
        held = np.isin(np.arange(classes), np.argsort(-unused, kind="stable")[:wanted])
    if samples > sizes @ held:
        raise InvalidInput(
            f"Each site of {group.name} needs {samples:,} samples, "
            f"but its classes have only {sizes @ held:,} left to share."
        )
    weights = available.sizes * held
    if group.dirichlet:
        weights = held * (random.dirichlet(np.full(classes, group.dirichlet)) + 1e-9)
    drawn = random.multinomial(samples, weights / weights.sum())
    is_apart = is_enough and samples <= unused @ held
    return drawn, within(drawn, held * (unused if is_apart else sizes))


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
