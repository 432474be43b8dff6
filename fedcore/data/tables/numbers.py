"""Numbers as people and spreadsheets write them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.data.messages import note, quoted
from fedcore.data.tables.table import Table, flags, matches, tidy
from fedcore.samples import Array


def _pattern(decimal: str, group: str) -> str:
    thousands = rf"[1-9]\d{{0,2}}(?:[{group} '\x{{2019}}]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    whole = rf"\d+|{thousands}|{lakhs}"
    return rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?"


WITH_POINT, WITH_COMMA = _pattern(".", ","), _pattern(",", ".")
UNITS = r"\p{Sc}%元"
SAMPLED_ROWS = 5_000


class Numbers(NamedTuple):
    values: Array  # float64, with NaN for missing cells
    unit: str = ""


def _bare(text: pa.Array) -> pa.Array:
    """Without currency or per cent signs, and with an accountant's minus put in front."""
    if not flags(pc.fill_null(pc.match_substring_regex(text, rf"[{UNITS}]|[(']|-$"), False)).any():
        return text
    text = pc.replace_substring_regex(
        text, rf"^'|^([(+-]?) ?[{UNITS}] ?| ?[{UNITS}](\)?)$", r"\1\2"
    )
    return pc.replace_substring_regex(text, r"^\((.+)\)$|^(.+)-$", r"-\1\2")


def _readings(bare: pa.Array) -> tuple[Array, Array]:
    """Which cells are numbers if the decimal mark is a point, and which if it is a comma."""
    filled = pc.fill_null(bare, "")
    return matches(filled, WITH_POINT), matches(filled, WITH_COMMA)


def are_numbers(values: pa.Array) -> Array:
    point, comma = _readings(_bare(values))
    return np.asarray(point | comma)


def count_numbers(table: Table, name: str) -> tuple[int, int]:
    """How many cells are numbers, and how many are filled."""
    values, counts = table.filled_values(name)
    return int(counts[are_numbers(values)].sum()), int(counts.sum())


def _marks_of_file(table: Table) -> str:
    """The decimal marks that the file's other columns show."""
    marks = set()
    for cells in table.columns.values():
        if pa.types.is_string(cells.type):
            text = tidy(cells[:SAMPLED_ROWS]).drop_null()
            point, comma = _readings(_bare(text))
            if point.all() != comma.all():
                marks.add("." if point.all() else ",")
    return "".join(sorted(marks))


def _doubtful_mark(table: Table, name: str, bare: pa.Array, typical: float) -> tuple[str, str]:
    """The decimal mark of a column whose every mark is like 1.234's, or else why it is unknown."""
    shown, marked = _marks_of_file(table), matches(bare, r".*[.,].*")
    # 20 beside 1.200 is how whole numbers look, which outweighs the delimiter.
    looks_whole = matches(bare, r".*\..*").any() and matches(bare, r"[+-]?[1-9]\d*").any()
    mark = shown or ("." if table.delimiter == "," and not looks_whole else "")
    if len(mark) != 1:
        return "", "the file does not show which"
    size = np.median(np.abs(_parsed(bare.filter(marked), mark)))
    other = np.median(np.abs(_parsed(bare.filter(marked), "," if mark == "." else ".")))
    # One reading is a thousand times the other. This asks which is nearer by ratio.
    if typical and (other > size) == (typical > np.sqrt(size) * np.sqrt(other)):
        return "", "the file suggests one and the size of the seed data's numbers the other"
    example = f"column {quoted(name)}: {quoted(bare[int(marked.argmax())].as_py())}"
    if not matches(bare, rf".*[{mark}].*").any():
        note(table.path, f"{example} is read as a whole number.")
    elif not shown and not typical:
        note(table.path, f"{example} is read as having three decimals.")
    return mark, ""


def _parsed(bare: pa.Array, mark: str) -> Array:
    digits = pc.replace_substring_regex(bare, rf"[^\de{mark}+-]", "")
    return np.asarray(pc.replace_substring(digits, ",", ".").cast(pa.float64()))


def _plain(table: Table, text: pa.Array) -> Array | None:
    """The quick way, for a column that a program wrote."""
    try:
        text[:1000].cast(pa.float64())  # A cast that fails is slow, so find out on a few.
        values: Array = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    if table.reading.decimal:
        is_foreign = table.reading.decimal == "," and pc.any(pc.match_substring(text, ".")).as_py()
        return None if is_foreign else values
    # 1.234 may be a whole number with a thousands mark, unless another cell is like 1.5.
    dotted = text.filter(pc.match_substring(text, "."))
    if len(dotted) and all(matches(part, WITH_COMMA).all() for part in (dotted[:100], dotted)):
        return None
    return values


def read_numbers(table: Table, name: str) -> Array:
    return read_with_unit(table, name).values


def read_with_unit(table: Table, name: str, typical: float = 0.0) -> Numbers:
    """`typical` is the size of the seed data's numbers, which a guessed mark must agree with."""
    cells, unit = table.columns[name], ""
    values: Array | None
    if not pa.types.is_string(cells.type):
        values = np.asarray(cells.cast(pa.float64(), safe=False))
    elif (values := _plain(table, cells)) is None:
        text = tidy(cells)
        if (values := _plain(table, text)) is None:
            values, unit = _formatted(table, name, text, typical)
    if (infinite := np.isinf(values)).any():
        raise table.cell_problem(name, infinite, "is not finite. Correct or empty the cell.")
    return Numbers(values, unit)


def _formatted(table: Table, name: str, text: pa.Array, typical: float) -> Numbers:
    encoded = pc.dictionary_encode(text)
    written, bare = encoded.dictionary, _bare(encoded.dictionary)
    codes = pc.fill_null(encoded.indices, len(written)).to_numpy()

    def in_rows(mask: Array) -> Array:
        return np.asarray(np.append(mask, False)[codes])

    point, comma = _readings(bare)
    if not (point | comma).all():
        raise table.cell_problem(
            name,
            in_rows(~(point | comma)),
            "is not a number. Correct or empty the cell or, if the column holds codes, list it "
            "under `category_columns` in federation.toml.",
        )
    stated = table.reading.decimal
    if stated and not (fits := point if stated == "." else comma).all():
        raise table.cell_problem(
            name, in_rows(~fits), f"is not a number with the stated decimal mark {quoted(stated)}."
        )
    if not (point.all() or comma.all()):
        odd, usual = sorted([in_rows(~point), in_rows(~comma)], key=np.count_nonzero)
        other = quoted(table.text(name)[int(usual.argmax())].as_py())
        raise table.cell_problem(
            name, odd, f"has another decimal mark than {other}. Use one mark in the whole column."
        )

    units = pc.replace_substring_regex(written, f"[^{UNITS}]", "") if bare is not written else None
    unit = "" if units is None else max(units.unique().to_pylist())
    if unit:
        # A bare 12 among dollars is dollars; among percentages it may be 12% or 1200%.
        allowed = pa.array([unit] if unit == "%" else [unit, ""])
        if (odd := ~flags(pc.is_in(units, allowed)) & ~matches(bare, "0")).any():
            raise table.cell_problem(
                name, in_rows(odd), f"is not in {quoted(unit)} as other cells are. Use one unit."
            )

    divisor = 100 if unit == "%" else 1

    mark: str = stated or ("." if point.all() else ",")
    is_open = point.all() and comma.all() and not stated
    if is_open and (doubtful := matches(bare, r".*[.,].*")).any():
        mark, doubt = _doubtful_mark(table, name, bare, typical * divisor)
        if doubt:
            raise table.cell_problem(
                name,
                in_rows(doubtful),
                f"may have a decimal mark or a thousands mark, and {doubt}. "
                "State the decimal mark with `decimal` or --decimal.",
            )
    return Numbers(np.append(_parsed(bare, mark) / divisor, np.nan)[codes], unit)
