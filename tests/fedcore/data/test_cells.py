import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcore.data import names
from fedcore.data.tables.dates import iso_dates, read_dates
from fedcore.data.tables.numbers import read_numbers
from fedcore.data.tables.table import Table
from fedcore.errors import InvalidInput

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def table(cells, delimiter=";", **others):
    columns = {name: pa.array(column) for name, column in {"x": cells, **others}.items()}
    return Table(Path("site.csv"), columns, np.arange(len(cells)) + 2, delimiter)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["5.00E+05", "+3", " 7 ", ".5"], [500_000, 3, 7, 0.5]),
        (["1,5", "1.234", "5,00E+05"], [1.5, 1234, 500_000]),
        (["1.5", "1,234", "12,34,567"], [1.5, 1234, 1_234_567]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1.234", "1.234.567"], [1234, 1_234_567]),
        (["1\u202f234,5", "1'234"], [1234.5, 1234]),
        (["(12.5)", "12.5-", "−3", "\uff11\uff12"], [-12.5, -12.5, -3, 12]),
        (["-$5", "$1,200.50", "($3)", "7"], [-5, 1200.5, -3, 7]),
        (["12,5 %", "0"], [0.125, 0]),
        (["NA", "", "n/a", "NULL", "-", "None", "1"], [np.nan] * 6 + [1]),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_array_equal(read_numbers(table(cells), "x"), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["12", "1.234"], "row 3, .* decimal mark or a thousands mark"),
        (["12", "1,234"], "row 3, .* decimal mark or a thousands mark"),
        (["1.5", "2.5", "3,5"], "row 4, .* another decimal mark"),
        (["$5", "€5"], "Use one unit"),
        (["5%", "5"], "Use one unit"),
        (["1", "1,2,3"], "not a number"),
        (["1", "#DIV/0!"], "not a number"),
        (["1", "1e999"], "not finite"),
    ],
)
def test_doubtful_numbers_stop(cells, message):
    with pytest.raises(InvalidInput, match=message):
        read_numbers(table(cells), "x")


def test_the_rest_of_the_file_settles_the_decimal_mark():
    assert read_numbers(table(["1.234"], y=["2,5"]), "x") == [1234]
    assert read_numbers(table(["1.234"], y=["2.5"]), "x") == [1.234]
    assert read_numbers(table(["1.234"], delimiter=","), "x") == [1.234]


@quick
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_amounts_survive_any_convention(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    assert read_numbers(table(cells), "x").tolist() == [cent / 100 for cent in cents]


@quick
@given(st.lists(st.text("0123456789.,-+eE()%$ '/:", max_size=8), min_size=1, max_size=3))
def test_any_cell_gives_a_value_or_a_message(cells):
    for read in (read_numbers, read_dates):
        try:
            assert len(read(table(cells), "x")) == len(cells)
        except InvalidInput as error:
            assert "column 'x'" in str(error)


@quick
@given(
    st.lists(st.dates(datetime.date(1900, 1, 1), datetime.date(2200, 1, 1)), max_size=5),
    st.sampled_from(
        [
            *["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y"],
            *["%d-%b-%Y", "%A, %B %d, %Y", "%Y年%m月%d日", "%Y-%m-%dT00:00:00Z"],
        ]
    ),
)
def test_dates_survive_any_form(dates, form):
    dates = [*dates, datetime.date(2024, 1, 31)]
    days = read_dates(table([date.strftime(form) for date in dates]), "x")
    assert iso_dates(days).to_pylist() == [date.isoformat() for date in dates]


def test_times_and_zones():
    cells = ["1970-01-02 06:00", "1970-01-02T08:00:00+02:00", "Jan 2, 1970 6:00 PM", "NA"]
    np.testing.assert_array_equal(read_dates(table(cells), "x"), [1.25, 1.25, 1.75, np.nan])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "day or the month first"),
        (["31/01/2024", "01/31/2024"], "row 3, .* not a date"),
        (["31/01/24"], "year of two digits"),
        (["2024-01-31", "45164"], "row 3, .* not a date"),
    ],
)
def test_doubtful_dates_stop(cells, message):
    with pytest.raises(InvalidInput, match=message):
        read_dates(table(cells), "x")


@pytest.mark.parametrize(
    "pair", [("Credit Limit", "credit_limit"), ("1.0", "01"), ("é", "e\u0301"), ("\uff21", "a")]
)
def test_spellings_of_one_name(pair):
    assert names.key(pair[0]) == names.key(pair[1])


@pytest.mark.parametrize(
    "pair", [("A-", "A"), ("A+", "A"), ("-1", "1"), ("1-2", "12"), ("1,000", "1"), ("<5", ">5")]
)
def test_different_names(pair):
    assert names.key(pair[0]) != names.key(pair[1])


@quick
@given(st.lists(st.text("abAB 12_-", min_size=1, max_size=4), max_size=8), st.randoms())
def test_merged_names_do_not_depend_on_order(spellings, random):
    shuffled = random.sample(spellings, len(spellings))
    merged = [
        list(names.merged((name, 1) for name in run).items()) for run in (spellings, shuffled)
    ]
    assert merged[0] == merged[1]
