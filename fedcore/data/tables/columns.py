"""Decide from the seed data what each column is and how it is scaled."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.data import names
from fedcore.data.messages import going_on, listed, note, problem, quoted, warn
from fedcore.data.tables.dates import are_dates, count_dates, look_like_serial_dates, read_dates
from fedcore.data.tables.identifiers import mentions_id, named_like_contact, named_like_id
from fedcore.data.tables.numbers import are_numbers, count_numbers, read_with_unit
from fedcore.data.tables.table import UNNAMED, Table, matches, tidy
from fedcore.data.tables.units import check_unit
from fedcore.messages.schema import Column
from fedcore.samples import Array

# Nothing that fewer seed rows share enters the schema.
CROWD = 3
MOST_CATEGORIES = 64
COMPLETE_SHARE = 0.95  # if more seed rows have rare values, other data will have yet others
IDENTIFIER = "it identifies rows"
UNREADABLE = "it cannot be read"

# Like B, V57 or PC 17599. Words such as "unknown" and "about 30" stand for numbers.
_CODE = r"[A-Z]{1,2}|[A-Z][^a-z]*\d[^a-z]*"
_ROW_LABELS = re.compile(rf"{UNNAMED} \d+|Unnamed: \d+|__index_level_\d+__")


def infer_columns(
    tables: Sequence[Table], label: str, ignore: Sequence[str], categories: Sequence[str]
) -> list[Column]:
    first = tables[0]
    ignored = {first.require(name, "to ignore") for name in ignore}
    forced = {first.require(name, "to read as categories") for name in categories}
    if both := (ignored & forced) | (ignored & {first.find(label)}):
        raise problem(first.path, f"{listed(sorted(both))} cannot be both used and ignored.")
    for table in tables[1:]:
        for name in table.columns:
            if not first.find(name):
                warn(table.path, f"column {quoted(name)} is left out: {first.path} lacks it.")

    columns = []
    for name in sorted(first.columns, key=names.sort_key):
        if name == first.find(label):
            continue
        if name in ignored:
            column = _ignored(name, "the settings say so")
        elif _ROW_LABELS.fullmatch(name):
            column = _ignored(name, "it has no name")
        else:
            column = _ignored(name, UNREADABLE)
            with going_on():
                parts = [(table, table.require(name, f"as {first.path} has")) for table in tables]
                column = _infer_column(name, parts, name in forced)
        if column.type == "ignored":
            note(first.path, f"column {quoted(name)} is left out of the model: {column.reason}.")
        columns.append(column)
    if all(column.type == "ignored" and column.reason != UNREADABLE for column in columns):
        raise problem(
            first.path,
            "no column is left to learn from. The seed data needs a column of numbers, of dates "
            f"or of categories that at least {CROWD} rows share.",
        )
    return columns


def _ignored(name: str, reason: str) -> Column:
    return Column(name=name, type="ignored", reason=reason)


def _infer_column(name: str, parts: list[tuple[Table, str]], forced: bool) -> Column:
    rows = sum(len(table) for table, _ in parts)
    numbers, filled = np.sum([count_numbers(*part) for part in parts], axis=0)
    if not filled:
        return _ignored(name, "it is empty in the seed data")
    if forced:
        return _category(name, parts, rows)
    if named_like_id(name) and not _any_cell(parts, r"-?\d*[.,]\d*[1-9]\d*(?:e0)?"):
        distinct = pa.chunked_array([table.text(own) for table, own in parts]).unique()
        # An ID that many rows share, like a branch's, is a category.
        shared = len(distinct) <= filled / 4
        return _category(name, parts, rows) if shared else _ignored(name, IDENTIFIER)
    if mentions_id(name) and _is_unique(parts, filled) and not _any_cell(parts, r"-.*|.*[.,].*"):
        return _ignored(name, IDENTIFIER)
    if named_like_contact(name) and not _is_yes_or_no(name, parts):
        return _ignored(name, "it holds names or contact details")

    dates = sum(count_dates(*part) for part in parts)
    if dates > filled / 2 or (dates and _most_values(parts, are_dates)):
        days = np.concatenate([read_dates(*part) for part in parts])
        return _scaled(Column(name=name, type="date"), days)
    if numbers <= filled / 2 and not (numbers and _most_values(parts, are_numbers)):
        column = _category(name, parts, rows)
        if (numbers or dates) and column.type == "category":
            note(
                parts[0][0].path,
                f"column {quoted(name)} is mostly text, so its numbers and dates are read as "
                "categories too. If the text stands for no value, empty those cells.",
            )
        return column
    if _any_cell(parts, r"0\d{3,}"):
        note(parts[0][0].path, f"column {quoted(name)} has leading zeros, so it is read as codes.")
        return _category(name, parts, rows)
    if numbers < filled and (codes := _codes_among_numbers(parts)):
        found = f"column {quoted(name)} has values like {listed(codes[:3])} among its numbers"
        warn(
            parts[0][0].path,
            f"{found}, so all are read as codes. If they mean no value, empty them.",
        )
        return _category(name, parts, rows)
    readings = [read_with_unit(*part) for part in parts]
    values = np.concatenate([reading.values for reading in readings])
    if rows >= 20 and np.all(np.diff(np.sort(values)) == 1):
        return _ignored(name, IDENTIFIER)
    if look_like_serial_dates(name, values):
        first, last = np.datetime64("1899-12-30") + np.array(
            [np.nanmin(values), np.nanmax(values)], int
        ).astype("timedelta64[D]")
        note(
            parts[0][0].path,
            f"column {quoted(name)} is read as numbers, but may be a spreadsheet's serial dates, "
            f"from {first} to {last}. If so, format it as dates and save the file again.",
        )
    unit = max(reading.unit for reading in readings)
    column = _scaled(Column(name=name, type="number", unit=unit), values)
    if column.type == "number":
        for (table, own), reading in zip(parts, readings, strict=True):
            check_unit(table, own, reading, column)
    return column


def _is_unique(parts: list[tuple[Table, str]], filled: int) -> bool:
    values = pa.concat_arrays([table.filled_values(own)[0] for table, own in parts])
    return len(values.unique()) == filled


def _codes_among_numbers(parts: list[tuple[Table, str]]) -> list[str]:
    """One odd value may be a slip, or a mark for no value. Several of the same style are codes."""
    written = pa.concat_arrays([table.text(own).unique() for table, own in parts]).unique()
    written = written.filter(tidy(written).is_valid())
    words = pc.utf8_trim_whitespace(written.filter(~are_numbers(tidy(written)))).unique()
    codes = words.filter(matches(words, _CODE))
    return sorted(codes.tolist()) if len(codes) > max(1, len(words) / 2) else []


def _most_values(parts: list[tuple[Table, str]], test: Callable[[pa.Array], Array]) -> bool:
    """Each different value counts once, so ages stay ages however many cells say 'unknown'."""
    values = pa.concat_arrays([table.filled_values(own)[0] for table, own in parts]).unique()
    return bool(test(values).mean() > 0.5)


def _any_cell(parts: list[tuple[Table, str]], pattern: str) -> bool:
    return any(matches(table.filled_values(own)[0], pattern).any() for table, own in parts)


def _is_yes_or_no(name: str, parts: list[tuple[Table, str]]) -> bool:
    """A column called `phone` may only say whether there is one."""
    values = {names.key(value) for table, own in parts for value, _ in table.value_counts(own)}
    return len(values) <= 2 and not re.search("name|名", names.key(name))


def _category(name: str, parts: list[tuple[Table, str]], rows: int) -> Column:
    pairs = [pair for table, own in parts for pair in table.value_counts(own)]
    counts = names.merged(pairs)
    filled = sum(counts.values())
    common = sorted((value for value in counts if counts[value] >= CROWD), key=lambda v: -counts[v])
    if len(counts) == rows >= 20:
        return _ignored(name, "every row has another value, as in an ID or free text")
    if not common:
        return _ignored(name, f"no value is shared by {CROWD} seed rows")
    kept = sorted(common[:MOST_CATEGORIES], key=names.sort_key)
    names.note_merged(parts[0][0].path, f"values of {quoted(name)}", (value for value, _ in pairs))
    complete = len(kept) > 1 and sum(counts[value] for value in kept) >= COMPLETE_SHARE * filled
    return Column(
        name=name,
        type="category",
        categories=kept,
        missing=filled < rows,
        complete=complete,
        commonest=common[0],
    )


def _scaled(column: Column, values: Array) -> Column:
    present = np.sort(values[~np.isnan(values)])
    if len(present) < CROWD:
        return _ignored(column.name, f"fewer than {CROWD} seed rows have a value")
    # Pulling in the extremes keeps any one row from showing in the statistics.
    edge = min(CROWD - 1, (len(present) - 1) // 2)
    present = present.clip(present[edge], present[-1 - edge])
    sizes = np.abs(present[present != 0])
    knee = float(np.median(sizes)) if len(sizes) else 1.0
    typical = float(f"{knee:.1g}") if len(sizes) and column.type == "number" else 0.0
    if len(sizes) and np.quantile(sizes, 0.9) > 2.5 * knee and np.mean(present < 0) < 0.25:
        # For amounts, ratios matter, and so does the step from nothing to a little.
        knee /= 100
    knee = max(float(f"{knee:.1g}"), 1e-300)
    squashed = np.arcsinh(present / knee)
    scale = float(f"{squashed.std():.2g}") if present[0] < present[-1] else 0.0
    scale = scale or 1.0
    center = round(float(squashed.mean()), 1 - math.floor(math.log10(scale))) + 0.0
    missing = len(present) < len(values)
    found = {"knee": knee, "center": center, "scale": scale, "missing": missing, "typical": typical}
    return column.model_copy(update=found)
