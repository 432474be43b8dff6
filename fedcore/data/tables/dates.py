"""Dates and times, as days since 1970."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.data.messages import quoted, warn
from fedcore.data.tables.table import Table, flags, matches, tidy
from fedcore.samples import Array

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<month>{'|'.join(MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:[t ,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
EITHER_ORDER = rf"(?P<day>\d\d?)[/-](?P<month>\d\d?)[/-]{_YEAR}{_TIME}"
FORMS = [
    rf"(?P<year>\d{{4}}) ?[-/.年] ?(?P<month>\d\d?) ?[-/.月] ?(?P<day>\d\d?)日?{_TIME}",
    rf"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{{4}}){_TIME}",
    rf"{_WEEKDAY}{_DAY}[ /-]{_MONTH}[ ,/-]+{_YEAR}{_TIME}",
    rf"{_WEEKDAY}{_MONTH}[ -]{_DAY}[ ,-]+{_YEAR}{_TIME}",
    EITHER_ORDER,
]
# Too like a plain number to suggest that a column holds dates, but clear once that is known.
COMPACT = rf"(?P<year>\d{{4}})(?P<month>\d\d)(?P<day>\d\d){_TIME}"
_PARTS = {"d": r"(?P<day>\d\d?)", "m": r"(?P<month>\d\d?)", "y": _YEAR}
_STATE_ORDER = "State `date_order` or --date-order, or write dates like 2024-01-31."
# As in C and Python, 68 is 2068 and 69 is 1969.
FIRST_SHORT_YEAR = 1969
# The days since 1899-12-30 by which spreadsheets store the years 1990 to 2039, and 1920 to 2099.
LIKELY_SERIALS, POSSIBLE_SERIALS = (32_874, 51_135), (7_306, 73_050)
_DATE_NAME = re.compile(
    r"date|datum|fecha|birth|(?:^|[\W_])(?:dob|dt|day|time)$|[\W_](?:at|on)$|дата|日期|时间|日付",
    re.I,
)


def _forms(order: str | None) -> list[str]:
    """A stated order replaces the forms that write both the day and the month as figures."""
    if not order:
        return FORMS
    return [FORMS[0], "[-/.] ?".join(map(_PARTS.__getitem__, order)) + _TIME, *FORMS[2:4]]


def are_dates(values: pa.Array, order: str | None = None) -> Array:
    forms = {*FORMS, *_forms(order)}
    return np.asarray(np.any([matches(values, form) for form in forms], axis=0))


def look_like_serial_dates(name: str, values: Array) -> bool:
    present = values[~np.isnan(values)]
    is_named = bool(_DATE_NAME.search(name))
    first, last = POSSIBLE_SERIALS if is_named else LIKELY_SERIALS
    if not len(present) or present.min() < first or present.max() > last:
        return False
    # Round amounts, such as salaries, may lie in the same range.
    return is_named or (len(present) >= 10 and bool(np.mean(present % 10 == 0) < 0.5))


def count_dates(table: Table, name: str) -> int:
    values, counts = table.filled_values(name)
    return int(counts[are_dates(values, table.reading.date_order)].sum())


def read_dates(table: Table, name: str) -> Array:
    """float64, with NaN for missing cells. Times without a zone count as UTC."""
    encoded = pc.dictionary_encode(tidy(table.text(name)))
    written = encoded.dictionary
    codes = pc.fill_null(encoded.indices, len(written)).to_numpy()
    days = np.full(len(written) + 1, np.nan)

    order = table.reading.date_order

    def refuse(wrong: Array, text: str, cure: str = _STATE_ORDER) -> None:
        if len(wrong):
            raise table.cell_problem(name, np.isin(codes, wrong), f"{text} {cure}")

    unread = np.arange(len(written))
    for form in [*_forms(order), COMPACT]:
        found = pc.extract_regex(written.take(unread), f"^{form}$")
        fits = flags(found.is_valid())
        if not fits.any():
            continue
        at, unread, found = unread[fits], unread[~fits], found.filter(fits)
        year, month, day = (_part(found, part) for part in ("year", "month", "day"))
        if (short := year < 100).any():
            if not order:
                refuse(at[short], "has a year of two digits, which leaves its meaning open.")
            year = np.where(short, FIRST_SHORT_YEAR + (year - FIRST_SHORT_YEAR) % 100, year)
            warn(
                table.path,
                f"column {quoted(name)} has years of two digits, read as {year[short].min():.0f} "
                f"to {year[short].max():.0f}. If that is wrong, write them in full.",
            )
        if form == EITHER_ORDER and not (day > 12).any():
            if not (month > 12).any():
                refuse(at[day != month], "may have the day or the month first.")
            day, month = month, day
        days[at] = _days(year, month, day) + _seconds(found) / 86_400
    fault = f"is not a date in the stated order {order}." if order else "is not a date."
    refuse(np.flatnonzero(np.isnan(days[:-1])), fault, "Write dates like 2024-01-31.")
    return np.asarray(days[codes])


def _part(found: pa.StructArray, name: str) -> Array:
    text = found.field(name)
    if name == "month" and text[0].as_py() in MONTHS:
        return np.asarray(pc.index_in(text, pa.array(MONTHS)).to_numpy() + 1)
    return np.asarray(pc.if_else(pc.equal(text, ""), "0", text).cast(pa.float64()))


def _days(year: Array, month: Array, day: Array) -> Array:
    """NaN for days that no calendar has, like 30 February."""
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    first, following = (
        start.astype("datetime64[D]").astype(float)
        for start in (months, months + np.timedelta64(1, "M"))
    )
    real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(real, first + day - 1, np.nan)


def _seconds(found: pa.StructArray) -> Array:
    hour, minute, second = (_part(found, part) for part in ("hour", "minute", "second"))
    real = (hour <= 24) & (minute < 60) & (second < 61)
    half = found.field("half")
    hour = np.where(flags(pc.equal(half, "")), hour, hour % 12 + 12 * flags(pc.equal(half, "pm")))
    zone = _part(found, "zone_hour") * 60 + _part(found, "zone_minute")
    zone = np.where(flags(pc.equal(found.field("sign"), "-")), -zone, zone)
    return np.where(real, (hour * 60 + minute - zone) * 60 + second, np.nan)


def iso_dates(days: Array) -> pa.Array:
    unit = "D" if np.all(np.nan_to_num(days) % 1 == 0) else "us"
    moments = np.round(days * 86_400e6).astype("datetime64[us]")
    return pa.array(np.where(np.isnan(days), "", moments.astype(f"datetime64[{unit}]").astype(str)))
