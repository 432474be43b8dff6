"""From a header and columns of cells to a table, without what is not data."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.data import limits, names
from fedcore.data.messages import going_on, listed, note, problem, quoted, warn
from fedcore.data.tables.formats.header import HEAD_ROWS
from fedcore.data.tables.table import UNNAMED, Table, as_text, flags
from fedcore.errors import InvalidInput
from fedcore.samples import Array
from fedcore.settings.source import Source
from fedcore.text import counted

_WORDS = re.compile(r"[^\W\d_]{2}\S*\s+\S|\S\s+[^\W\d_]{3}")


class NoRows(InvalidInput):
    """Which is no fault in one file of many."""


def require_size(path: Path, rows: int, columns: int) -> None:
    limits.require(path, rows, limits.ROWS, "rows", "Use a sample of them.")
    limits.require(path, columns, limits.COLUMNS, "columns", "Remove those that matter least.")


def cell_text(cell: object, decimal: str | None) -> str:
    """A typed cell among text, written so that a number is read back as it is."""
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    # The exponent marks 1.234 as a true number, which cannot be mistaken for 1,234.
    text = str(int(cell)) if cell.is_integer() else repr(cell)
    text = f"{text}e0" if text[-4:-3] == "." and "e" not in text else text
    return text.replace(".", ",") if decimal == "," else text


def column_text(cells: pa.Array, decimal: str | None) -> pa.Array:
    """As `cell_text`, for a whole column."""
    if not pa.types.is_floating(cells.type):
        return as_text(cells)
    text = pc.replace_substring_regex(as_text(cells), r"(\.\d{3})$", r"\1e0")
    return pc.replace_substring(text, ".", decimal or ".")


def joined(pieces: Sequence[pa.Array], decimal: str | None) -> pa.Array:
    """One column from pieces that may differ in type."""
    types = {piece.type for piece in pieces if piece.null_count < len(piece)} or {pa.string()}
    if pa.string() in types:
        return pa.concat_arrays([column_text(piece, decimal) for piece in pieces])
    common = types.pop() if len(types) == 1 else pa.float64()
    return pa.concat_arrays([piece.cast(common, safe=False) for piece in pieces])


def blank(cells: pa.Array) -> Array:
    if pa.types.is_string(cells.type):
        return flags(pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)))
    return flags(cells.is_null())


def warn_of_remarks(path: Path, remarks: dict[int, str]) -> None:
    if remarks:
        warn(
            path,
            f"left out {counted(len(remarks), 'row')} of text outside the table, from row "
            f"{min(remarks)} on: {listed(remarks.values(), 3)}.",
        )


def assemble(
    source: Source, header: Sequence[str], columns: list[pa.Array], rows: Array, delimiter: str = ""
) -> Table:
    path = source.path
    table = Table(path, _named(path, header, columns), rows, delimiter, source)
    empty = np.ones(len(rows), bool)
    for cells in columns:
        if empty.any():
            empty &= blank(cells)
    if empty.any():
        note(path, f"skipped {counted(int(empty.sum()), 'empty row')}.")
    repeated = _repeated_headers(header, columns)
    if repeated.any():
        note(path, f"skipped {counted(int(repeated.sum()), 'repetition')} of the header.")
    if (empty | repeated).all():
        raise NoRows(problem(path, "there are no rows under the header. Add at least one."))
    return table.take(~(empty | repeated))


def without_footer(table: Table) -> Table:
    """A spreadsheet's footer is a sentence in the first column, with nothing beside it."""
    (first, *others), tail = table.columns.values(), slice(-HEAD_ROWS, None)
    if not others or not pa.types.is_string(first.type):
        return table
    alone = np.all([blank(cells[tail]) for cells in others], axis=0)
    remarks: dict[int, str] = {}
    lines = zip(table.rows[tail].tolist(), first[tail].to_pylist(), alone, strict=True)
    for row, text, is_alone in reversed(list(lines)[1:]):
        if not (is_alone and _WORDS.search(text)):
            break
        remarks = {row: text} | remarks
    # Where the first column holds words anyway, only a gap sets a footer apart.
    last = len(table) - len(remarks) - 1
    if not remarks or (_WORDS.search(first[last].as_py()) and table.rows[last] + 1 in remarks):
        return table
    warn_of_remarks(table.path, remarks)
    kept = {name: cells[: last + 1] for name, cells in table.columns.items()}
    return replace(table, columns=kept, rows=table.rows[: last + 1])


def _repeated_headers(header: Sequence[str], columns: list[pa.Array]) -> Array:
    """As where files were joined end to end, each perhaps with its byte-order mark."""
    same = np.ones(len(columns[0]) if columns else 0, bool)
    for title, cells in reversed(list(zip(header, columns, strict=True))):
        if not pa.types.is_string(cells.type):
            return np.zeros_like(same)
        if same.any():
            spellings = [title, f"\ufeff{title}", f'\ufeff"{title}"']
            same &= flags(pc.is_in(cells, pa.array(spellings)))
    # Under names like 0, 1, 2, a row may hold those very numbers.
    return same & any(title.strip()[:1].isalpha() for title in header)


def _named(path: Path, header: Sequence[str], columns: list[pa.Array]) -> dict[str, pa.Array]:
    named: dict[str, pa.Array] = {}
    seen: dict[str, int] = {}
    for number, (title, cells) in enumerate(zip(header, columns, strict=True), 1):
        if not names.key(title) and blank(cells).all():
            continue
        name = " ".join(title.split()) if names.key(title) else f"{UNNAMED} {number}"
        with going_on():
            if (earlier := seen.setdefault(names.key(name), number)) != number:
                raise problem(
                    path,
                    f"columns {earlier} and {number} are both named {quoted(name)}. Rename one "
                    "of them, in the file or with `header_row` and `column_names`.",
                )
            named[name] = cells
    return named
