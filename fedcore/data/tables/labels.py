"""Which rows have a class, and whether a column holds classes at all."""

import numpy as np

from fedcore.data import limits, names
from fedcore.data.messages import listed, problem, quoted, warn
from fedcore.data.tables.numbers import are_numbers
from fedcore.data.tables.table import MISSING, Table, matches
from fedcore.text import counted

# Grades in halves or tenths are classes. More different numbers than this are a measurement.
MOST_GRADES = 20


def labelled_rows(table: Table, label: str) -> Table:
    """Without the rows that have no label, like a row of totals or cases that are still open."""
    if not label or not (name := table.find(label)):
        return table
    values, codes = table.distinct(name)
    if len(values) > 10 * limits.CLASSES:  # refused later, as too many classes
        return table
    keys = [names.key(value) for value in values]
    is_absent = np.array([key in MISSING for key in keys])
    if not is_absent.any():
        return table
    absent, classes = is_absent[codes], set(keys) - MISSING
    if not classes:
        raise problem(table.path, f"column {quoted(name)} has no label in any row. Fill it in.")
    if len(classes) == 1:
        raise table.cell_problem(
            name,
            absent,
            f"is no label, and every other row has {listed(classes)}. If it stands for another "
            "class, fill that in. If not, remove the row.",
        )
    marks = sorted({values[at].strip() for at in np.flatnonzero(is_absent)} - {""})
    warn(
        table.path,
        f"left out {counted(int(absent.sum()), 'row')} with no label in column {quoted(name)}, "
        f"from {table.place(int(absent.argmax()))} on."
        + (f" If {listed(marks)} is a class, rename it." if marks else ""),
    )
    return table.take(~absent)


def require_classes(table: Table, name: str) -> None:
    """Stop at a column of measurements, whose every value would become a class."""
    values, counts = table.filled_values(name)
    if len(values) <= 2 or are_numbers(values).mean() < 0.9:
        return
    is_fine = len(values) > MOST_GRADES
    is_rare = bool(np.mean(counts == 1) > 0.5)
    found = (
        f"column {quoted(name)} holds {len(values):,} different numbers, like {listed(values[:3])}"
    )
    cure = "fedmerit learns classes. Name another label, or group the numbers into a few ranges."
    if (is_fine or is_rare) and matches(values, r".*[.,]\d*[1-9].*").mean() > 0.5:
        raise problem(table.path, f"{found}, so it is a measurement and not a class. {cure}")
    if is_fine and is_rare:
        warn(table.path, f"{found}, most in one row only. Each is read as a class. {cure}")
