"""A site's file as rows that can be padded, and those rows as a file again."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.data.datasets import write_images, write_table
from fedcore.data.loading import load_samples
from fedcore.data.sources import open_for
from fedcore.data.tables.dates import iso_dates, read_dates
from fedcore.data.tables.encoding import encode_labels
from fedcore.data.tables.numbers import read_with_unit
from fedcore.data.tables.table import Table, as_text
from fedcore.messages.schema import Column, Schema
from fedcore.samples import Array
from fedcore.settings.source import Source
from fedmerit.simulation.attacks.padding import Rows


class RawImages:
    def __init__(self, data: Source, schema: Schema) -> None:
        samples = load_samples(data, schema)
        self.rows, self._classes = Rows(samples.features, samples.labels), schema.classes

    def write(self, rows: Rows, stem: Path) -> Path:
        return write_images(stem, rows.values, rows.labels, self._classes)


class RawTable:
    """What the schema reads as numbers or dates is numbers here. All other text becomes codes."""

    def __init__(self, table: Table, schema: Schema) -> None:
        self._table, self._schema = table, schema
        self._names = [name for name in table.columns if name != table.find(schema.label)]
        known = {table.find(column.name): column for column in schema.used_columns}
        self._to_cells: list[Callable[[Array], pa.Array]] = []
        values, categories = np.empty((len(table), len(self._names))), []
        for at, name in enumerate(self._names):
            column = known.get(name)
            if column and column.type != "category" and len(table.filled_values(name)[0]):
                values[:, at], to_cells = _as_numbers(table, name, column)
            else:
                words, values[:, at] = table.distinct(name)
                to_cells = partial(_words, pa.array(words, pa.string()))
                categories.append(at)
            self._to_cells.append(to_cells)
        labels = encode_labels(table, schema.label, schema.classes)
        self.rows = Rows(values, labels, tuple(categories))

    def position(self, name: str, purpose: str) -> int | None:
        """Among the columns of `rows.values`, which lack the label."""
        found = self._table.require(name, purpose)
        return self._names.index(found) if found in self._names else None

    def cells(self, rows: Rows) -> pa.Table:
        """Without the label."""
        columns = zip(self._names, self._to_cells, rows.values.T, strict=True)
        return pa.table({name: to_cells(values) for name, to_cells, values in columns})

    def write(self, rows: Rows, stem: Path) -> Path:
        label, classes = self._schema.label, self._schema.classes
        return write_table(stem, self.cells(rows), label, rows.labels, classes)


def read_raw(data: Source, schema: Schema) -> RawImages | RawTable:
    if schema.image:
        return RawImages(data, schema)
    table = open_for(data, schema)
    assert isinstance(table, Table)
    return RawTable(table, schema)


def _as_numbers(
    table: Table, name: str, column: Column
) -> tuple[Array, Callable[[Array], pa.Array]]:
    if column.type == "date":
        return read_dates(table, name), iso_dates
    numbers = read_with_unit(table, name, column.typical)
    return numbers.values, _percentages if numbers.unit == "%" else _numbers


def _numbers(values: Array) -> pa.Array:
    return pa.array(values, from_pandas=True)


def _percentages(values: Array) -> pa.Array:
    text = _numbers(100 * values).cast(pa.string())
    return as_text(pc.binary_join_element_wise(text, "%", ""))


def _words(words: pa.Array, codes: Array) -> pa.Array:
    return words.take(codes.astype(np.int64))
