"""Text whose cells are separated by a delimiter, or by runs of spaces."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedcore.data import limits
from fedcore.data.messages import going_on, problem, quoted, warn
from fedcore.data.tables.formats.assembly import (
    assemble,
    blank,
    require_size,
    warn_of_remarks,
    without_footer,
)
from fedcore.data.tables.formats.header import find_header, head_length, likeliest_row, span
from fedcore.data.tables.identifiers import named_like_id
from fedcore.data.tables.table import Table, flags, matches
from fedcore.samples import Array
from fedcore.settings.source import Source
from fedcore.text import counted

SPACES = " "
DELIMITERS = [",", ";", "\t", "|", SPACES]
HEAD_CHARACTERS = 2**21
MOST_UNEVEN_ROWS = 1_000
MOST_REMARKS = 20
_FILLED = re.compile(r'[^\s,;|"\x1a]')
_RULE = re.compile(r"[-=_*+`]{3,}")


def read_delimited(source: Source, text: str, wanted: set[str]) -> Table:
    delimiter = source.delimiter or _find_delimiter(source, text[:HEAD_CHARACTERS], wanted)
    head = _head(source, text[:HEAD_CHARACTERS], delimiter)
    if not any(map(span, head)):
        raise problem(source.path, "it starts with no row that can be read as a header.")
    header = find_header(source, head, wanted)

    # Some exporters end only the header, or only the data, with a delimiter.
    widths = Counter(len(row) for row in head[header.start :] if span(row))
    width = widths.most_common(1)[0][0] if widths else len(header.names)
    if not span(header.names) <= width <= len(header.names) + 1:
        width = len(header.names)
    columns, rows = split_rows(source, text, delimiter, width, header.start)
    titles = _titles(source, header.names, columns)
    return without_footer(assemble(source, titles, columns, rows, delimiter))


def _single_spaced(text: str) -> str:
    """One space between cells, and none around a line."""
    cells = pa.array([text], pa.large_string())
    cells = pc.replace_substring_regex(cells, r'((?:"[^"]*"|[^\s"])+)[ \t]*|[ \t]+', r"\1 ")
    return str(pc.replace_substring_regex(cells, r" *([\r\n]|$) *", r"\1")[0].as_py()).lstrip(" ")


def _head(source: Source, text: str, delimiter: str) -> list[list[str]]:
    lines = islice(io.StringIO(text, newline=""), 10 * head_length(source))
    if delimiter == SPACES:
        lines = islice(io.StringIO(_single_spaced("".join(lines)), newline=""), None)
    try:
        return list(islice(csv.reader(lines, delimiter=delimiter), head_length(source))) or [[]]
    except csv.Error:  # Under the wrong delimiter, a whole row can be one oversized field.
        return [[]]


def _find_delimiter(source: Source, text: str, wanted: set[str]) -> str:
    """csv.Sniffer cannot do this, since title rows and decimal commas both mislead it."""

    def fit(delimiter: str) -> tuple[int, bool, bool, int, int]:
        head = _head(source, text, delimiter)
        at, found = likeliest_row(source, head, wanted)
        width = len(head[at])
        even = sum(len(row) == width > 1 for row in head)
        found += width == len(source.column_names or ())
        # Words are separated by spaces too, so spaces count only where they fit better.
        fits = delimiter != SPACES and even > sum(map(bool, head[at:])) / 2
        return found, even == sum(map(bool, head)), fits, even, width

    return max(DELIMITERS, key=fit)


def split_rows(
    source: Source, text: str, delimiter: str, width: int, start: int, quote: str = '"'
) -> tuple[list[pa.Array], Array]:
    """The cells after the first `start` rows, and their rows' numbers."""
    path, lines = source.path, text.count("\n") or text.count("\r")
    require_size(path, lines - start, width)
    # An empty line takes as much memory as a row of empty cells.
    limits.require_in_proportion(path, len(text), lines * width, "Remove its empty lines.")
    text = _single_spaced(text) if delimiter == SPACES else text
    skipped: list[int] = []
    uneven: list[pa.csv.InvalidRow] = []

    def on_uneven(row: pa.csv.InvalidRow) -> str:
        if row.number > start and _FILLED.search(_RULE.sub("", row.text)):
            uneven.append(row)
        skipped.append(row.number)
        return "error" if len(uneven) > MOST_UNEVEN_ROWS else "skip"

    fields = [str(number) for number in range(width)]
    try:
        cells = pa.csv.read_csv(
            pa.BufferReader((text if text[-1] in "\r\n" else text + "\n").encode()),
            pa.csv.ReadOptions(column_names=fields, use_threads=False, block_size=2**24),
            pa.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=quote,
                escape_char=quote == "'" and "\\",
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_uneven,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(fields, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        why = _uneven(uneven, delimiter) if uneven else _UNSPLIT
        raise problem(path, why) from error

    rows = np.delete(np.arange(1, len(cells) + len(skipped) + 1), np.array(skipped, int) - 1)
    first = int(np.searchsorted(rows, start + 1))
    columns, rows = [column[first:].combine_chunks() for column in cells.columns], rows[first:]
    remarks = _remarks(uneven, columns, rows)
    warn_of_remarks(path, remarks)
    if faulty := [row for row in uneven if row.number not in remarks]:
        fault = problem(path, _uneven(faulty, delimiter))
        if len(faulty) >= len(rows):  # the few rows that fit show nothing more
            raise fault
        with going_on():
            raise fault
    if len(rows) and lines > rows[-1]:
        _check_quotes(source, columns, rows, delimiter, text[-100:].rstrip().endswith(quote))
    return columns, rows


_UNSPLIT = "it cannot be split into rows. Look for an open quote, or a line of over 16 MB."


def _uneven(rows: list[pa.csv.InvalidRow], delimiter: str) -> str:
    first, numbers = rows[0], [str(row.number) for row in rows[1:]]
    rest = ", ".join(numbers[:10]) + (" and more" if numbers[10:] else "")
    return (
        f"row {first.number} has {counted(first.actual_columns, 'cell')}, but the header has "
        f"{first.expected_columns}: {quoted(first.text)}. "
        + (f"These rows do not fit either: {rest}. " if rest else "")
        + "Complete or remove such rows, and put double quotes around any cell that holds "
        f"{quoted(delimiter)}. If that is not the delimiter, state `delimiter` or --delimiter."
    )


def _remarks(
    uneven: list[pa.csv.InvalidRow], columns: list[pa.Array], rows: Array
) -> dict[int, str]:
    """Comments, headings and footers. A row that was cut short or split is none of these."""

    def is_empty(at: int) -> bool:
        return not any(cells[at].as_py().strip() for cells in columns)

    remarks: dict[int, str] = {}
    if not uneven:
        return remarks
    last = next((rows[at] for at in reversed(range(len(rows))) if not is_empty(at)), np.inf)
    faulty: set[int] = set()
    is_few = len(uneven) <= min(MOST_REMARKS, len(rows))
    for row in uneven:
        above = int(np.searchsorted(rows, row.number - 1))
        is_row_above = above < len(rows) and rows[above] == row.number - 1
        after_gap = is_empty(above) if is_row_above else row.number - 1 not in faulty
        signs = sum([after_gap, bool(row.number > last), row.actual_columns == 1])
        is_comment = row.text.startswith(("#", "%")) and row.actual_columns < len(columns)
        is_text = any(map(str.isalpha, row.text)) and not re.search("[\r\n]", row.text)
        is_text &= not any(row.text.count(other) == len(columns) - 1 for other in ";\t|,")
        if is_comment or (signs > 1 and is_text and is_few):
            remarks[row.number] = row.text
        else:
            faulty.add(row.number)
    return remarks


def _check_quotes(
    source: Source, columns: list[pa.Array], rows: Array, delimiter: str, ends_in_quote: bool
) -> None:
    # An open quote in the last column swallows every later row without making any row uneven.
    if "\n" in columns[-1][-1].as_py().strip() and not ends_in_quote:
        raise problem(
            source.path, f"row {rows[-1]} opens a double quote that never closes. Remove it."
        )
    # Two stray quotes in one column make valid CSV, in which the rows between them are a cell.
    for number, cells in enumerate(columns, 1):
        broken = flags(pc.match_substring(cells, "\n"))
        suspect = broken & (np.asarray(pc.count_substring(cells, delimiter)) >= len(columns) - 1)
        if suspect.any():
            warn(
                source.path,
                f"row {rows[suspect.argmax()]}, column {number}: this cell spans lines that look "
                "like rows. If they are, remove the double quote that opens it.",
            )


def _titles(source: Source, titles: list[str], columns: list[pa.Array]) -> list[str]:
    """R's `write.table` gives each row a name, and that first column no cell in the header."""
    if len(titles) >= len(columns) or not any(map(_FILLED.search, columns[-1].unique().tolist())):
        return [*titles, ""][: len(columns)]

    def could_name_rows(cells: pa.Array) -> bool:
        filled = cells.filter(pc.not_equal(cells, ""))
        return len(filled.unique()) == len(filled) and not matches(filled, r"-?\d*[.,]\d+").all()

    # Unless the first name is that of the first column, and it is the last name that is absent.
    has_row_names = could_name_rows(columns[0]) and (
        could_name_rows(columns[1]) or not named_like_id(titles[0])
    )
    # R fills every cell. Remarks beside a few rows also make the rows wider than the header.
    has_remarks = (blank(columns[-1]) & ~blank(columns[0])).any()
    if has_remarks and not has_row_names:
        return [*titles, ""]
    if has_row_names and not has_remarks:
        warn(source.path, "the header is one cell short, so the first column is read as row names.")
        return ["", *titles]
    raise problem(
        source.path,
        f"the header has {counted(len(titles), 'name')}, but the rows have {len(columns)} cells. "
        "Add the missing name, or state `header_row` and `column_names`.",
    )
