"""Turn a table into features and labels, as the schema says."""

import numpy as np
from numpy.typing import NDArray

from fedcore.data import limits, names
from fedcore.data.messages import listed, note, problem, quoted, warn
from fedcore.data.tables.dates import read_dates
from fedcore.data.tables.numbers import read_with_unit
from fedcore.data.tables.table import MISSING, Table
from fedcore.data.tables.units import check_unit, size_remark
from fedcore.messages.schema import CLIP, Column, Schema
from fedcore.samples import Array
from fedcore.text import counted


def label_column(table: Table, label: str) -> str:
    if not label:
        raise problem(
            table.path,
            "say which column holds the class, with `label` or --label. "
            f"The columns are {listed(table.columns, 30)}.",
        )
    return table.require(label, "for the label")


def class_counts(table: Table, label: str) -> list[tuple[str, int]]:
    name = label_column(table, label)
    values, codes = table.distinct(name)
    cure = f"Is {quoted(name)} the column that holds the class?"
    # Checked on spellings first, so that a million different values are refused at once.
    limits.require(table.path, len(values), 10 * limits.CLASSES, "different labels", cure)
    _require_labels(table, name, values, codes)
    return table.value_counts(name)


def _require_labels(table: Table, name: str, values: list[str], codes: Array) -> None:
    absent = np.array([names.key(value) in MISSING for value in values])
    if absent.any():
        raise table.cell_problem(
            name, absent[codes], "is no label. Fill in the class, or remove the row."
        )


def encode_labels(table: Table, label: str, classes: list[str]) -> NDArray[np.int64]:
    name = label_column(table, label)
    values, codes = table.distinct(name)
    _require_labels(table, name, values, codes)
    known = names.positions(classes)
    labels = np.array([known.get(names.key(value), -1) for value in values], np.int64)[codes]
    if (unknown := labels < 0).any():
        value = values[codes[unknown.argmax()]]
        raise table.cell_problem(name, unknown, names.unknown_class(value, classes))
    names.note_merged(table.path, "labels", values)
    return np.asarray(labels)


def encode_features(table: Table, schema: Schema) -> Array:
    _match_columns(table, schema)
    (width,) = schema.sample_shape
    limits.require(
        table.path, len(table) * width, limits.ENCODED_VALUES, "encoded values", "Use fewer rows."
    )
    # Filled a feature at a time, which is several times quicker when features are contiguous.
    features = np.zeros((width, len(table)), np.float32)
    blocks, rows = iter(schema.blocks()), np.arange(len(table))
    for column in schema.used_columns:
        name, start = table.require(column.name, "for the model"), next(blocks).start
        if column.type == "category":
            choices, missing = _choices(table, name, column)
            features[start + choices, rows] = 1
        else:
            features[start], missing = _scaled(table, name, column)
        if column.missing:
            features[next(blocks).start + missing, rows] = 1
        if missing.all() and len(table) > 1:
            warn(table.path, f"column {quoted(name)} is empty.")
        elif missing.any():
            found = f"column {quoted(name)} has {counted(int(missing.sum()), 'missing cell')}"
            stand_in = "'other'" if column.type == "category" else "a typical value"
            if column.missing:
                note(table.path, f"{found}.")
            else:
                warn(table.path, f"{found}, read as {stand_in} since the seed data has none.")
    result = np.empty((len(table), width), np.float32)
    for start in range(0, len(table), 4096):
        result[start : start + 4096] = features[:, start : start + 4096].T
    return result


def _match_columns(table: Table, schema: Schema) -> None:
    known = names.positions([schema.label, *(column.name for column in schema.columns)])
    extra = [name for name in table.columns if names.key(name) not in known]
    if absent := [column.name for column in schema.used_columns if not table.find(column.name)]:
        hint = names.suggestion(absent[0], extra) or (
            f" Unknown here: {listed(extra)}." if extra else ""
        )
        raise problem(
            table.path,
            f"the header lacks {counted(len(absent), 'column')} that the model needs: "
            f"{listed(absent)}.{hint} Rename or add columns to match the seed data.",
        )
    if extra:
        warn(table.path, f"columns that the seed data lacks are left out: {listed(extra)}.")


def _choices(table: Table, name: str, column: Column) -> tuple[Array, Array]:
    values, codes = table.distinct(name)
    keys = [names.key(value) for value in values]
    known, other = names.positions(column.categories), len(column.categories)
    choices = np.array([known.get(key, other) for key in keys])
    missing = np.array([key in MISSING for key in keys])
    if (unseen := (choices == other) & ~missing).any():
        count = int(unseen[codes].sum())
        (warn if count > len(table) / 2 else note)(
            table.path,
            f"column {quoted(name)} has values that are rare or absent in the seed data, read as "
            f"'other' in {counted(count, 'row')}: "
            f"{listed(sorted(values[at] for at in np.flatnonzero(unseen)), 5)}.",
        )
    return choices[codes], missing[codes]


def _scaled(table: Table, name: str, column: Column) -> tuple[Array, Array]:
    if column.type == "date":
        values = read_dates(table, name)
    else:
        numbers = read_with_unit(table, name, column.typical)
        check_unit(table, name, numbers, column)
        values = numbers.values
    missing = np.isnan(values)
    with np.errstate(over="ignore"):
        scaled = (np.arcsinh(values / column.knee) - column.center) / column.scale
    scaled[missing] = 0
    if remark := size_remark(values, column):
        warn(table.path, f"column {quoted(name)} {remark}. If its unit differs, convert it.")
    elif np.count_nonzero(np.abs(scaled) > CLIP) > (len(values) - missing.sum()) / 2:
        warn(
            table.path,
            f"most of column {quoted(name)} is far outside the seed data's range. "
            "Is it in the same unit?",
        )
    return scaled.clip(-CLIP, CLIP, out=scaled), missing
