"""The table among the sheets of a workbook."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fedcore.data import names
from fedcore.data.messages import listed, note, problem, quoted
from fedcore.data.tables.formats.assembly import assemble, cell_text, require_size, without_footer
from fedcore.data.tables.formats.header import find_header, head_length, likeliest_row, span
from fedcore.data.tables.formats.workbook_size import WorkbookSize
from fedcore.data.tables.table import Table
from fedcore.settings.source import Source
from fedcore.text import counted


def read_workbook(source: Source, content: bytes, packed: int, wanted: set[str]) -> Table:
    path, size = source.path, WorkbookSize(source.path, content, packed)
    size.check_whole()
    best: dict[str, tuple[CalamineSheet, list[list[str]]]] = {}
    best_fit, seen = (-1, False), []
    with _library_errors(path), CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
        for name in _candidates(source, book):
            size.check_sheet(name)
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            if not sheet.end:
                continue
            size.check_area(name, sheet.end[0] + 1, sheet.end[1] + 1)
            head = list(islice(_rows(source, sheet, []), head_length(source)))
            at, found = likeliest_row(source, head, wanted)
            fit = found, len(head) > at + 1 and span(head[at]) > 1
            seen.append(name)
            if fit >= best_fit:
                best, best_fit = {**(best if fit == best_fit else {}), name: (sheet, head)}, fit
    if not best:
        raise problem(path, "the workbook is empty. It needs a header and at least one row.")
    if len(best) > 1:
        raise problem(
            path,
            f"the sheets {listed(best)} could each be the table. Choose one with `sheet` or "
            "--sheet.",
        )
    ((chosen, (sheet, head)),) = best.items()
    if len(seen) > 1:
        note(path, f"read sheet {quoted(chosen)}, not {listed(sorted(set(seen) - {chosen}))}.")
    require_size(path, sheet.height, sheet.width)
    header = find_header(source, head, wanted)
    errors: list[str] = []
    grid = list(islice(_rows(source, sheet, errors), header.start, None))
    if errors:
        found_errors = f"{counted(len(errors), 'cell')} with an error ({listed(sorted({*errors}))})"
        note(path, f"read {found_errors} as missing.")
    columns = [pa.array(cells, pa.string()) for cells in zip(*grid, strict=True)]
    titles = (header.names + [""] * len(columns))[: len(columns)]
    rows = np.arange(len(grid)) + header.start + 1
    return without_footer(assemble(source, titles, columns, rows))


def _candidates(source: Source, book: CalamineWorkbook) -> list[str]:
    sheets = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
    if source.sheet is None:
        return [about.name for about in sheets if about.visible == SheetVisibleEnum.Visible]
    known = [about.name for about in sheets]
    alike = [name for name in known if names.key(name) == names.key(source.sheet)]
    if not alike:
        raise problem(
            source.path,
            f"there is no sheet {quoted(source.sheet)}. Its sheets are {listed(known)}.",
        )
    return [source.sheet] if source.sheet in known else alike


def _rows(source: Source, sheet: CalamineSheet, errors: list[str]) -> Iterator[list[str]]:
    """From the sheet's first row. Error values such as #DIV/0! are added to `errors`."""
    done, decimal, empty = 0, source.decimal, [""] * sheet.width
    try:
        for row in sheet.iter_rows(preserve_errors=True):
            if row != empty and CellError in set(map(type, row)):
                errors += [cell.value for cell in row if isinstance(cell, CellError)]
                row = ["" if isinstance(cell, CellError) else cell for cell in row]
            yield (
                empty
                if row == empty
                else [cell if type(cell) is str else cell_text(cell, decimal) for cell in row]
            )
            done += 1
    except BaseException as error:
        if not (_is_panic(error) or isinstance(error, OverflowError)):
            raise
        raise problem(
            source.path,
            f"row {done + 1} of sheet {quoted(sheet.name)} has a cell that is formatted as a date "
            "or a time, but its number is too far from any. Correct it, or format it as a number.",
        ) from None


def _is_panic(error: BaseException) -> bool:
    """How Rust code fails. The class cannot be imported, and is no `Exception`."""
    return type(error).__name__ == "PanicException"


@contextmanager
def _library_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except PasswordError as error:
        raise problem(path, "the workbook has a password. Save it without one.") from error
    except BaseException as error:
        if not (_is_panic(error) or isinstance(error, CalamineError)):
            raise
        raise problem(path, f"the workbook cannot be opened ({error}). Save it again.") from None
