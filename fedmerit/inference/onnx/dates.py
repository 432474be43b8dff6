"""Dates as days since 1970, read inside the graph by the patterns that `predict` uses.

ONNX can only ask whether a text matches a pattern. So each part of a date is read a bit at a time,
with a copy of the pattern in which that part may only have values that lack the bit.
"""

import re
from collections.abc import Iterator

import numpy as np
from onnx import TensorProto

from fedcore.data.tables import dates
from fedcore.data.tables.table import MISSING_VALUES
from fedmerit.inference.onnx.graph import Graph

SECOND_DECIMALS = 6
_PART = re.compile(r"\(\?P<(\w+)>((?:[^()]|\([^()]*\))*)\)")
_SPACE = r"[\s\p{Z}\p{Cf}]*"
_TWO_DIGITS = {text: int(text) for number in range(100) for text in (f"{number}", f"{number:02}")}
_SPELLINGS = _TWO_DIGITS | {month: at for at, month in enumerate(dates.MONTHS, 1)}
_WORDS = {"am": 1, "pm": 2, "+": 0, "-": 1}


def read_dates(graph: Graph, text: str) -> tuple[str, str]:
    """The days, and which cells are missing. The days are NaN if `predict` would refuse them."""
    op = graph.op
    readable = graph.matches(text, _pattern([*dates.FORMS, dates.COMPACT]))

    def part(name: str) -> str:
        """0 where a date has no such part."""
        bits = (
            op("Where", graph.matches(text, pattern), 0.0, weight)
            for weight, pattern in _bits(name)
        )
        return op("Where", readable, graph.fold("Add", bits), 0.0)

    year, hour, minute, second, half = map(part, ("year", "hour", "minute", "second", "half"))
    day, month, is_clear = _in_order(graph, text, part("day"), part("month"))
    first = _first_day(graph, year, month)
    length = op("Sub", _first_day(graph, year, op("Add", month, 1.0)), first)
    rules = [
        readable,
        is_clear,
        *(op("GreaterOrEqual", *pair) for pair in [(year, 100.0), (month, 1.0), (day, 1.0)]),
        *(op("LessOrEqual", *pair) for pair in [(month, 12.0), (hour, 24.0)]),
        op("LessOrEqual", day, length),
        *(op("Less", *pair) for pair in [(minute, 60.0), (second, 61.0)]),
    ]
    on_clock = op("Add", op("Mod", hour, 12.0, fmod=1), op("Mul", op("Sub", half, 1.0), 12.0))
    hour = op("Where", op("Greater", half, 0.0), on_clock, hour)
    zone = op("Add", op("Mul", part("zone_hour"), 60.0), part("zone_minute"))
    zone = op("Mul", zone, op("Sub", 1.0, op("Mul", part("sign"), 2.0)))
    minutes = op("Sub", op("Add", op("Mul", hour, 60.0), minute), zone)
    time = op("Div", op("Add", op("Mul", minutes, 60.0), second), 86_400.0)
    days = op("Add", op("Add", first, op("Sub", day, 1.0)), time)
    missing = graph.matches(text, _pattern([re.escape(word) for word in sorted(MISSING_VALUES)]))
    return op("Where", graph.fold("And", rules), days, np.nan), missing


def _in_order(graph: Graph, text: str, day: str, month: str) -> tuple[str, str, str]:
    """As in a file, a date like 01/02/2024 has the order that the others of its column show."""
    op, is_open = graph.op, graph.matches(text, _pattern([dates.EITHER_ORDER]))

    def shows(part: str) -> str:
        return op("Greater", op("ReduceMax", op("Where", is_open, part, 0.0)), 12.0)

    day_first, month_first = shows(day), shows(month)
    swapped = op("And", is_open, op("Not", day_first))
    is_clear = [op("Not", is_open), op("Equal", day, month), op("Xor", day_first, month_first)]
    return (
        op("Where", swapped, month, day),
        op("Where", swapped, day, month),
        graph.fold("Or", is_clear),
    )


def _first_day(graph: Graph, year: str, month: str) -> str:
    """Of a month from 1 to 13. Years that start in March have their leap day at the end."""
    op = graph.op

    def whole(value: str, divisor: float) -> str:
        quotient = op("Cast", op("Div", value, divisor), to=TensorProto.INT64)
        return graph.double(quotient)

    early = graph.double(op("Less", month, 3.0))
    year, month = op("Sub", year, early), op("Add", op("Sub", month, 3.0), op("Mul", early, 12.0))
    leap_days = op("Add", op("Sub", whole(year, 4.0), whole(year, 100.0)), whole(year, 400.0))
    # From March on, every five months have 153 days.
    in_year = whole(op("Add", op("Mul", month, 153.0), 2.0), 5.0)
    start = float(np.datetime64("0000-03-01").astype(np.int64))
    return op("Add", graph.fold("Add", [op("Mul", year, 365.0), leap_days, in_year]), start)


def _bits(name: str) -> Iterator[tuple[float, str]]:
    """What each bit of a part is worth, and the pattern of the dates in which it is not set."""
    if name not in ("year", "second"):
        spellings = _WORDS if name in ("half", "sign") else _SPELLINGS
        for bit in (2**at for at in range(max(spellings.values()).bit_length())):
            lacking = [text for text, value in spellings.items() if not value & bit]
            yield float(bit), _with_part(name, lacking)
        return
    for place in range(4) if name == "year" else range(-SECOND_DECIMALS, 2):
        for bit in (1, 2, 4, 8):
            digit = f"[{''.join(str(one) for one in range(10) if not one & bit)}]"
            if name == "year":  # one of two digits keeps no bit, and so is refused
                lacking_bit = rf"\d{{{3 - place}}}{digit}\d{{{place}}}|\d\d"
            elif place >= 0:
                lacking_bit = rf"\d{{{1 - place}}}{digit}\d{{{place}}}(?:\.\d+)?"
            else:
                lacking_bit = (
                    rf"\d\d(?:\.\d{{{-1 - place}}}(?:{digit}\d*)?|\.?\d{{0,{-1 - place}}})"
                )
            yield bit * 10.0**place, _with_part(name, lacking_bit)


def _with_part(name: str, allowed: str | list[str]) -> str:
    """`allowed` is the part's new pattern, or spellings, of which each form keeps those it had."""

    def replaced(part: re.Match[str]) -> str:
        if part[1] != name:
            return part[0]
        if isinstance(allowed, str):
            return f"(?:{allowed})"
        return f"(?:{'|'.join(re.escape(text) for text in allowed if re.fullmatch(part[2], text))})"

    return _pattern([_PART.sub(replaced, form) for form in [*dates.FORMS, dates.COMPACT]])


def _pattern(forms: list[str]) -> str:
    """Any letter case and any kind of space, as after `tidy`."""
    pattern = _PART.sub(r"(?:\2)", "|".join(forms))
    pattern = re.sub(r"\[[^]]* [^]]*\]| ", lambda spaces: rf"(?:{spaces[0]}|\p{{Zs}})", pattern)
    return f"(?i){_SPACE}(?:{pattern}){_SPACE}"
