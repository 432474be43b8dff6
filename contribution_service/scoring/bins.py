"""Encoded table rows, sorted into a few bins that are named as the user's file has them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fedcore.messages.schema import Column, Schema
from fedcore.samples import Array

MOST_BINS = 6
FINEST_DECIMALS = 12


class Bins(NamedTuple):
    names: list[str]
    of_row: Array


def bins_of(schema: Schema, features: Array, is_seed: Array) -> Iterator[tuple[str, Bins]]:
    """For each column. The seeds alone decide what the bins are."""
    blocks = (features[:, block.start : block.start + block.width] for block in schema.blocks())
    for column in schema.used_columns:
        block = next(blocks)
        missing = next(blocks).argmax(axis=1) == 1 if column.missing else np.zeros_like(is_seed)
        known = is_seed & ~missing
        if column.type == "category":
            bins = _categories(column, block.argmax(axis=1), known)
        else:
            bins = _numbers(column, block[:, 0].astype(float), known)
        if missing.any():
            bins = Bins([*bins.names, "(missing)"], np.where(missing, len(bins.names), bins.of_row))
        yield f"{column.name} ({column.unit})" if column.unit else column.name, bins


def _categories(column: Column, choices: Array, known: Array) -> Bins:
    counts = np.bincount(choices[known], minlength=len(column.categories) + 1)
    common = np.argsort(-counts[:-1], kind="stable")[:MOST_BINS]
    places = np.full(len(counts), len(common))
    places[common] = np.arange(len(common))
    names = [column.categories[choice] for choice in common]
    has_others = (places[choices] == len(common)).any()
    return Bins([*names, "(other)"] if has_others else names, places[choices])


def _numbers(column: Column, encoded: Array, known: Array) -> Bins:
    values = column.knee * np.sinh(encoded * column.scale + column.center)
    values *= 100 if column.unit == "%" else 1
    distinct = np.unique(values[known])
    if len(distinct) < 2:
        return Bins(["(any)"], np.zeros(len(values), int))
    if len(distinct) <= MOST_BINS:
        decimals = _decimals(distinct) + 1
        names = [_written(column, value, decimals) for value in distinct]
        return Bins(names, np.abs(values[:, None] - distinct).argmin(axis=1))
    # Of distinct values, since a column that is mostly zeros would otherwise have a single bin.
    quantiles = np.quantile(distinct, np.linspace(0, 1, MOST_BINS + 1), method="nearest")
    decimals = _decimals(quantiles)
    edges = np.unique(quantiles[1:-1].round(decimals))
    written = [_written(column, edge, decimals) for edge in edges]
    under, onwards = ("before", "or later") if column.type == "date" else ("under", "or more")
    middle = [f"{low} to {high}" for low, high in pairwise(written)]
    # Encoding rounds to float32, which must not move a value off an edge that it lies on.
    of_row = np.digitize(values.round(decimals + 2), edges)
    return Bins([f"{under} {written[0]}", *middle, f"{written[-1]} {onwards}"], of_row)


def _decimals(ascending: Array) -> int:
    """The fewest that keep these values apart. Negative for tens, hundreds and so on."""
    gap = float(f"{np.diff(ascending).min():.3g}")
    return min(-int(np.floor(np.log10(gap))), FINEST_DECIMALS)


def _written(column: Column, value: float, decimals: int) -> str:
    if column.type == "date":
        moment = np.datetime64(round(round(value, decimals) * 24 * 60), "m")
        return str(moment).replace("T", " ").removesuffix(" 00:00")
    rounded = round(float(value), decimals) + 0.0  # no negative zero
    return f"{rounded:,.12g}" if abs(rounded) >= 10_000 else f"{rounded:.12g}"
