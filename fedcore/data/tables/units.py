"""Whether a file's numbers are in the same unit as the seed data's."""

import numpy as np

from fedcore.data.messages import note, quoted, warn
from fedcore.data.tables.numbers import SAMPLED_ROWS, Numbers
from fedcore.data.tables.table import Table
from fedcore.messages.schema import Column
from fedcore.samples import Array

FAR = 10
# Sizes this close show that 0.12 on one side is 12% on the other, as a workbook stores it.
NEAR = 3
FEWEST_TO_COMPARE = 3


def check_unit(table: Table, name: str, numbers: Numbers, column: Column) -> None:
    values, unit = numbers
    if unit == column.unit or not (size := _size(values)):
        return
    if unit and column.unit:
        fault = f"is not in {quoted(column.unit)} as the seed data is. Convert the column."
    elif unit == "%" and not 0 < column.typical <= NEAR * size:
        fault = (
            "has a per cent sign, which makes it a hundredth, and the seed data has none. "
            "Write the column as the seed data does."
        )
    elif column.unit == "%" and not size <= NEAR * column.typical:
        fault = "has no per cent sign, and the seed data has. Write the column like 12%."
    else:
        if "%" in (unit, column.unit):
            note(table.path, f"column {quoted(name)}: 12% and 0.12 are read as the same number.")
        elif unit:
            warn(
                table.path,
                f"column {quoted(name)} is in {quoted(unit)}, and the seed data names no "
                "currency. Check that it is the same one.",
            )
        return
    raise table.cell_problem(name, np.abs(values) > 0, fault)


def size_remark(values: Array, column: Column) -> str:
    """Words for a typical size that is far from the seed data's."""
    size = _size(values, FEWEST_TO_COMPARE)
    if not (size and column.typical) or 1 / FAR < size / column.typical < FAR:
        return ""
    return f"is typically {size:,.6g} here, but about {column.typical:,.6g} in the seed data"


def _size(values: Array, fewest: int = 1) -> float:
    sizes = np.abs(values)
    sizes = sizes[sizes > 0]
    if len(sizes) < fewest:
        return 0.0
    return float(np.median(sizes[:: len(sizes) // SAMPLED_ROWS + 1]))
