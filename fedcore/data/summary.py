"""How a data set is read, for its owner to look over. Unlike a schema, this stays at the site."""

from collections.abc import Sequence

import numpy as np

from fedcore.data import names
from fedcore.data.images.duplicates import report_duplicates
from fedcore.data.images.pictures import usual_shape
from fedcore.data.inference import count_classes, table_schema
from fedcore.data.loading import encode
from fedcore.data.messages import all_problems, collected, going_on, note
from fedcore.data.sources import open_for, open_source
from fedcore.data.tables.dates import iso_dates, read_dates
from fedcore.data.tables.encoding import encode_features
from fedcore.data.tables.numbers import read_numbers
from fedcore.data.tables.table import Table
from fedcore.messages.schema import Column, ImageShape, Schema
from fedcore.record import Record
from fedcore.settings.source import Data

SHOWN_CATEGORIES = 20


class ColumnSummary(Record):
    type: str
    reason: str | None = None
    missing: int | None = None
    mean: float | str | None = None
    min: float | str | None = None
    max: float | str | None = None
    distinct: int | None = None
    commonest: dict[str, int] | None = None


class Summary(Record):
    samples: int
    classes: dict[str, int]
    label: str | None
    image: ImageShape | None
    columns: dict[str, ColumnSummary]
    notes: list[str]


def summarise(
    data: Data,
    schema: Schema | None = None,
    *,
    label: str = "",
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
) -> Summary:
    """Read every sample as training would. Without a schema, the data gives its own."""
    with collected() as notes, all_problems():
        source = open_for(data, schema) if schema else open_source(data, label)
        if schema is None and isinstance(source, Table):
            classes: list[str] = []
            with going_on():
                classes = list(count_classes([source], label)) if label else []
            schema = table_schema([source], classes, label, ignore, categories)
        elif schema is None:
            assert not isinstance(source, Table)
            classes = list(count_classes([source], ""))
            schema = Schema(classes=classes, image=usual_shape([source]), label=label)

        if isinstance(source, Table) and not schema.classes:
            encode_features(source, schema)
            note(source.path, "no label is named, so classes are not checked. Add --label COLUMN.")
            counts = []
        else:
            samples = encode(source, schema)
            counts = samples.label_counts(len(schema.classes))
            if not isinstance(source, Table):
                report_duplicates(source, samples, schema.classes)
    return Summary(
        samples=len(source),
        classes=dict(zip(schema.classes, counts, strict=True)),
        label=schema.label or None,
        image=schema.image,
        columns=_columns(source, schema) if isinstance(source, Table) else {},
        notes=notes,
    )


def _columns(table: Table, schema: Schema) -> dict[str, ColumnSummary]:
    known = {table.find(column.name): column for column in schema.columns}
    summaries = {}
    for name in table.columns:
        if name != table.find(schema.label):
            extra = Column(name=name, type="ignored", reason="the seed data lacks it")
            column = known.get(name, extra)
            summaries[column.name] = _column(table, name, column)
    return summaries


def _column(table: Table, name: str, column: Column) -> ColumnSummary:
    if column.type == "ignored":
        return ColumnSummary(type=column.type, reason=column.reason)
    if column.type == "category":
        counts = names.merged(table.value_counts(name))
        commonest = sorted(counts, key=lambda value: -counts[value])[:SHOWN_CATEGORIES]
        return ColumnSummary(
            type=column.type,
            missing=len(table) - sum(counts.values()),
            distinct=len(counts),
            commonest={value: counts[value] for value in commonest},
        )
    values = (read_dates if column.type == "date" else read_numbers)(table, name)
    present = values[~np.isnan(values)]
    missing = len(values) - len(present)
    if not len(present):
        return ColumnSummary(type=column.type, missing=missing)
    figures = np.array([(present / len(present)).sum(), present.min(), present.max()])
    mean, low, high = (
        iso_dates(np.floor(figures)).to_pylist()
        if column.type == "date"
        else [float(f"{figure:.12g}") for figure in figures]
    )
    return ColumnSummary(type=column.type, missing=missing, mean=mean, min=low, max=high)
