"""Find the table in a delimited text file, a workbook or a Parquet file."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from statistics import median_low

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from fedcore.data import limits, names
from fedcore.data.messages import listed, note, problem, quoted, warn
from fedcore.data.tables.table import Table, as_text, flags
from fedcore.samples import Array
from fedcore.text import counted

ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
HEAD_ROWS = 60
UNNAMED = "unnamed column"
FORMS = "Other forms that are read are xlsx, Parquet, .npz and folders of images."


def read_table(path: Path, expected: Collection[str] = ()) -> Table:
    """`expected` column names help to tell the header from title rows, and to choose a sheet."""
    limits.require(path, path.stat().st_size, limits.TABLE_BYTES, "bytes", "Use fewer rows.")
    wanted = {names.key(name) for name in expected if name}
    if path.suffix.lower() in WORKBOOKS:
        return _read_workbook(path, wanted)
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    return _read_delimited(path, wanted)


def _require_size(path: Path, rows: int, columns: int) -> None:
    limits.require(path, rows, limits.ROWS, "rows", "Use a sample of them.")
    limits.require(path, columns, limits.COLUMNS, "columns", "Remove those that matter least.")


def _span(row: Sequence[str]) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell.strip()), default=0)


def _find_header(head: Sequence[Sequence[str]], wanted: set[str]) -> tuple[int, int]:
    """The first row with the most wanted names that is as wide as the data, and their number."""
    spans = [_span(row) for row in head]
    usual = median_low([span for span in spans if span][-10:] or [0])
    found = [len(wanted.intersection(map(names.key, row))) if wanted else 0 for row in head]
    best = max(range(len(head)), key=lambda at: (found[at], min(spans[at], usual)))
    return best, found[best]


def _head(text: str, delimiter: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    try:
        return list(islice(rows, HEAD_ROWS))
    except csv.Error:  # Under the wrong delimiter, a whole row can be one oversized field.
        return [[]]


def _find_layout(text: str, wanted: set[str]) -> tuple[str, list[list[str]], int]:
    """The delimiter, the first rows, and the header's place among them.

    csv.Sniffer cannot do this, since title rows and decimal commas both mislead it.
    """

    def fit(delimiter: str) -> tuple[int, int, int]:
        head = _head(text, delimiter)
        at, found = _find_header(head, wanted)
        width = len(head[at])
        return found, sum(len(row) == width > 1 for row in head), width

    delimiter = max(",;\t|", key=fit)
    head = _head(text, delimiter)
    return delimiter, head, _find_header(head, wanted)[0]


def _read_text(path: Path) -> str:
    data = path.read_bytes()
    encoding = chardet.detect(data, include_encodings=ENCODINGS, max_bytes=len(data) + 1)[
        "encoding"
    ]
    cure = f"Save it as UTF-8. {FORMS}"
    if encoding is None:
        raise problem(path, f"this is not text, or it holds control characters. {cure}")
    if not encoding.lower().startswith(("ascii", "utf")):
        note(path, f"read as {encoding} text. If letters come out wrong, save it as UTF-8.")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        raise problem(path, f"byte {error.start:,} is not {encoding} text. {cure}") from error


def _read_delimited(path: Path, wanted: set[str]) -> Table:
    text = _read_text(path)
    if not text or text.isspace():
        raise problem(path, "the file is empty. It needs a header and at least one row.")
    delimiter, head, at = _find_layout(text[: 2**20], wanted)
    header = head[at]
    lines = text.count("\n")
    _require_size(path, lines - at - 1, len(header))

    # Some exporters end only the header, or only the data, with a delimiter.
    widths = Counter(len(row) for row in head[at + 1 :] if _span(row))
    width = widths.most_common(1)[0][0] if widths else len(header)
    if not _span(header) <= width <= len(header) + 1:
        width = len(header)
    header = [*header, ""][:width]

    skipped: list[int] = []
    ragged: list[pa.csv.InvalidRow] = []

    def on_ragged(row: pa.csv.InvalidRow) -> str:
        if row.number > at + 1 and re.search(r'[^\s,;|"\x1a]', row.text):
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    fields = [str(number) for number in range(width)]
    try:
        cells = pa.csv.read_csv(
            pa.BufferReader((text if text[-1] in "\r\n" else text + "\n").encode()),
            pa.csv.ReadOptions(column_names=fields, use_threads=False, block_size=2**24),
            pa.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(fields, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise problem(path, "it cannot be split into rows. Look for an open quote.") from error
        raise problem(
            path,
            f"row {ragged[0].number} has {counted(ragged[0].actual_columns, 'cell')}, but the "
            f"header has {width}: {quoted(ragged[0].text)}. Complete or remove the row, and put "
            f"double quotes around any cell that holds {quoted(delimiter)}.",
        ) from error

    rows = np.delete(np.arange(1, len(cells) + len(skipped) + 1), np.array(skipped, int) - 1)
    # An open quote in the last column swallows every later row without making any row ragged.
    last = cells.column(width - 1)[-1].as_py()
    if "\n" in last.strip() and not text[-100:].rstrip().endswith('"'):
        raise problem(path, f"row {rows[-1]} opens a double quote that never closes. Remove it.")
    start = int(np.searchsorted(rows, at + 2))
    columns = [column[start:].combine_chunks() for column in cells.columns]
    _note_titles(path, head[:at])
    table = _assemble(path, header, columns, rows[start:], delimiter)
    if lines > rows[-1]:
        _warn_of_swallowed_rows(table, width)
    return table


def _warn_of_swallowed_rows(table: Table, width: int) -> None:
    """Two stray quotes in one column make valid CSV, in which the rows between them are a cell."""
    for name, cells in table.columns.items():
        broken = flags(pc.match_substring(cells, "\n"))
        suspect = broken & (np.asarray(pc.count_substring(cells, table.delimiter)) >= width - 1)
        if suspect.any():
            warn(
                table.path,
                f"row {table.rows[suspect.argmax()]}, column {quoted(name)}: this cell spans "
                "lines that look like rows. If they are, remove the double quote that opens it.",
            )


def _cell_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # The exponent marks 1.234 as a true number, which cannot be mistaken for 1,234.
    text = str(int(cell)) if cell.is_integer() else repr(cell)
    return f"{text}e0" if text[-4:-3] == "." and "e" not in text else text


def _read_workbook(path: Path, wanted: set[str]) -> Table:
    sheets: dict[str, list[list[str]]] = {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            for about in book.sheets_metadata:
                if about.visible != SheetVisibleEnum.Visible:
                    continue
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
                _require_size(path, sheet.height, sheet.width)
                if sheet.height:
                    cells = sheet.to_python(skip_empty_area=False)
                    sheets[about.name] = [list(map(_cell_text, row)) for row in cells]
    except CalamineError as error:
        raise problem(path, f"the workbook cannot be opened ({error}). Save it again.") from error
    if not sheets:
        raise problem(path, "the workbook is empty. It needs a header and at least one row.")

    headers = {name: _find_header(grid[:HEAD_ROWS], wanted) for name, grid in sheets.items()}
    fits = {
        name: (found, len(sheets[name]) > at + 1 and _span(sheets[name][at]) > 1)
        for name, (at, found) in headers.items()
    }
    chosen, *rivals = (name for name in sheets if fits[name] == max(fits.values()))
    if rivals:
        raise problem(
            path,
            f"the sheets {listed([chosen, *rivals])} could each be the table. "
            "Keep one, or save it as a file of its own.",
        )
    if len(sheets) > 1:
        note(path, f"read sheet {quoted(chosen)}, not {listed(sorted(set(sheets) - {chosen}))}.")
    grid, at = sheets[chosen], headers[chosen][0]
    columns = [pa.array(column[1:], pa.string()) for column in zip(*grid[at:], strict=True)]
    _note_titles(path, grid[:at])
    return _assemble(path, grid[at], columns, np.arange(at + 2, len(grid) + 1))


def _read_parquet(path: Path) -> Table:
    try:
        with pa.parquet.ParquetFile(path) as file:
            _require_size(path, file.metadata.num_rows, file.metadata.num_columns)
            cells = file.read()
    except (pa.ArrowException, OSError) as error:
        raise problem(path, f"this is not valid Parquet ({error}). Export it again.") from error
    return from_arrow(path, cells)


def from_arrow(path: Path, cells: pa.Table) -> Table:
    _require_size(path, cells.num_rows, cells.num_columns)
    columns = []
    for name, chunks in zip(cells.column_names, cells.columns, strict=True):
        column = chunks.combine_chunks()
        try:
            is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            columns.append(column if is_number else as_text(column))
        except pa.ArrowException as error:
            raise problem(
                path,
                f"column {quoted(name)} holds {column.type}, not numbers, text or dates. "
                "Flatten or remove it.",
            ) from error
    return _assemble(path, cells.column_names, columns, np.arange(1, len(cells) + 1), ",")


def _note_titles(path: Path, above: Sequence[Sequence[str]]) -> None:
    if titles := [" ".join(row).strip() for row in above if _span(row)]:
        note(path, f"skipped {counted(len(titles), 'row')} above the header: {listed(titles, 3)}.")


def _blank(cells: pa.Array) -> Array:
    if pa.types.is_string(cells.type):
        return flags(pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)))
    return flags(cells.is_null())


def _assemble(
    path: Path, header: Sequence[str], columns: list[pa.Array], rows: Array, delimiter: str = ""
) -> Table:
    empty = np.ones(len(rows), bool)
    for cells in columns:
        if empty.any():
            empty &= _blank(cells)
    if empty.all():
        raise problem(path, "there are no rows under the header. Add at least one.")
    if empty.any():
        note(path, f"skipped {counted(int(empty.sum()), 'empty row')}.")
        columns, rows = [cells.filter(~empty) for cells in columns], rows[~empty]

    named: dict[str, pa.Array] = {}
    seen: dict[str, int] = {}
    for number, (title, cells) in enumerate(zip(header, columns, strict=True), 1):
        if not names.key(title) and _blank(cells).all():
            continue
        name = " ".join(title.split()) if names.key(title) else f"{UNNAMED} {number}"
        if (earlier := seen.setdefault(names.key(name), number)) != number:
            raise problem(
                path,
                f"columns {earlier} and {number} are both named {quoted(name)}. Rename one of "
                "them or, if that row is data, add a header above it.",
            )
        named[name] = cells
    return Table(path, named, rows, delimiter)
