"""The benchmark data as raw rows that can be padded, and then encoded as a site would."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedcore.data.inference import count_classes, table_schema
from fedcore.data.loading import encode
from fedcore.data.tables.files import read_table
from fedcore.data.tables.formats.arrow import from_arrow
from fedcore.data.tables.table import Table
from fedcore.messages.schema import ImageShape, Schema
from fedcore.samples import Samples
from fedcore.settings.source import Source
from fedmerit.simulation.attacks.padding import Rows
from fedmerit.simulation.attacks.raw_files import RawTable

IDENTIFIERS = ("ID", "customer_id")


@dataclass(frozen=True)
class RawData:
    """`parts` has the rows of each file that was read."""

    parts: dict[str, Rows]
    classes: list[str]
    columns: list[str]
    table: RawTable | None = None

    def schema(self, seeds: Rows) -> Schema:
        if seeds.is_images:
            height, width, channels = seeds.values.shape[1:]
            shape = ImageShape(height=height, width=width, channels=channels)
            return Schema(classes=self.classes, image=shape)
        return table_schema([self._table(seeds)], self.classes, "label", (), ())

    def samples(self, rows: Rows, schema: Schema) -> Samples:
        if rows.is_images:
            return Samples(rows.values, rows.labels)
        return encode(self._table(rows), schema)

    def _table(self, rows: Rows) -> Table:
        assert self.table
        labels = pa.array(self.classes).take(rows.labels)
        return from_arrow(
            Source(path=Path("rows")), self.table.cells(rows).append_column("label", labels)
        )


def read_images(path: Path) -> RawData:
    with np.load(path) as file:
        rows = Rows(file["images"], file["labels"])
        return RawData({path.stem: rows}, list(map(str, file["classes"])), [])


def read_tables(paths: list[Path], label: str, columns: list[str] | None = None) -> RawData:
    tables = [read_table(path, [label]) for path in paths]
    columns = columns or [name for name in tables[0].columns if name not in (label, *IDENTIFIERS)]
    cells = [pa.table({name: one.text(name) for name in (*columns, label)}) for one in tables]
    whole = from_arrow(Source(path=paths[0]), pa.concat_tables(cells))
    classes = list(count_classes([whole], label))
    raw = RawTable(whole, table_schema([whole], classes, label, (), ()))
    ends = np.cumsum([len(part) for part in tables])
    parts = {
        path.stem: raw.rows.take(slice(end - len(part), end))
        for path, part, end in zip(paths, tables, ends, strict=True)
    }
    return RawData(parts, classes, columns, raw)
