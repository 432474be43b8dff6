"""The benchmark data as raw rows that can be padded, and then encoded as a site would."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fedcore.data.inference import table_schema
from fedcore.data.loading import encode
from fedcore.data.tables.files import from_arrow
from fedcore.data.tables.table import Table
from fedcore.messages.schema import ImageShape, Schema
from fedcore.samples import Samples
from fedmerit.simulation.attacks.padding import Rows

IDENTIFIERS = ("ID", "customer_id")


@dataclass(frozen=True)
class RawData:
    """`parts` has the rows of each file that was read."""

    parts: dict[str, Rows]
    classes: list[str]
    columns: list[str]

    def schema(self, seeds: Rows) -> Schema:
        if seeds.is_images:
            height, width, channels = seeds.values.shape[1:]
            shape = ImageShape(height=height, width=width, channels=channels)
            return Schema(classes=self.classes, image=shape)
        categories = [self.columns[at] for at in seeds.categories]
        return table_schema([self._table(seeds)], self.classes, "label", (), categories)

    def samples(self, rows: Rows, schema: Schema) -> Samples:
        if rows.is_images:
            return Samples(rows.values, rows.labels)
        return encode(self._table(rows), schema)

    def _table(self, rows: Rows) -> Table:
        cells = dict(zip(self.columns, rows.values.T.copy(), strict=True))
        labels = pa.array(self.classes).take(rows.labels)
        return from_arrow(Path("rows"), pa.table(cells | {"label": labels}))


def read_images(path: Path) -> RawData:
    with np.load(path) as file:
        rows = Rows(file["images"], file["labels"])
        return RawData({path.stem: rows}, list(map(str, file["classes"])), [])


def read_tables(paths: list[Path], label: str, columns: list[str] | None = None) -> RawData:
    delimiter = ";" if ";" in paths[0].read_text().partition("\n")[0] else ","
    options = pa.csv.ParseOptions(delimiter=delimiter)
    tables = [pa.csv.read_csv(path, parse_options=options) for path in paths]
    table = pa.concat_tables(tables, promote_options="permissive")
    columns = columns or [name for name in table.column_names if name not in (label, *IDENTIFIERS)]
    categories = tuple(at for at, name in enumerate(columns) if table[name].type == pa.string())
    cells = [table[name].to_numpy() for name in columns]
    for at in categories:
        cells[at] = np.unique(cells[at], return_inverse=True)[1]
    classes, labels = np.unique(table[label].to_numpy(), return_inverse=True)
    rows = Rows(np.stack(cells, axis=1).astype(float), labels, categories)
    ends = np.cumsum([len(part) for part in tables])
    parts = {
        path.stem: rows.take(slice(end - len(part), end))
        for path, part, end in zip(paths, tables, ends, strict=True)
    }
    return RawData(parts, list(map(str, classes)), columns)
