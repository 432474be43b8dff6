"""A copy of a listed site's file, padded or badly joined as its settings ask."""

from pathlib import Path

import numpy as np

from fedcore.errors import InvalidInput
from fedcore.messages.schema import Schema
from fedcore.random_seeds import derive_seed
from fedcore.settings import SiteSettings
from fedcore.settings.source import Source
from fedmerit.simulation.attacks.padding import PADDINGS, pad, shuffle_columns
from fedmerit.simulation.attacks.raw_files import RawImages, RawTable, read_raw

DEFAULT_FACTOR = 4


def with_tampered_data(site: SiteSettings, schema: Schema, seed: int, folder: Path) -> SiteSettings:
    """Each site has random numbers of its own, so that the others' data stays as it was."""
    if not (site.padding or site.shuffled_columns):
        return site
    if site.padding == "flips-and-shifts" and not schema.image:
        raise InvalidInput(f"{site.name} is padded with flips-and-shifts, but the data is a table.")
    random = np.random.default_rng(derive_seed(seed, "tampering", site.name))
    raw = read_raw(site.data, schema)
    rows = raw.rows
    if site.shuffled_columns:
        rows = shuffle_columns(rows, _shuffled_positions(site, raw), random)
    if site.padding:
        padding = PADDINGS[site.padding.replace("-", "_")]
        rows = pad(rows, padding, site.padding_factor or DEFAULT_FACTOR, random)
    folder.mkdir(parents=True, exist_ok=True)
    return site.model_copy(update={"data": Source(path=raw.write(rows, folder / site.name))})


def _shuffled_positions(site: SiteSettings, raw: RawImages | RawTable) -> list[int]:
    if isinstance(raw, RawImages):
        raise InvalidInput(f"{site.name} has shuffled_columns, but the data is images.")
    positions = [raw.position(name, "to shuffle") for name in site.shuffled_columns]
    if None in positions:
        raise InvalidInput(
            f"The shuffled_columns of {site.name} include the label. Name only other columns."
        )
    return [at for at in positions if at is not None]
