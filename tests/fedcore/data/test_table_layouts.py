"""Headers, footers and columns as real exports have them, and what the user can state."""

import csv
import re

import numpy as np
import openpyxl
import pytest

from fedcore.data import infer_schema, load_inputs, load_samples
from fedcore.data.summary import summarise
from fedcore.errors import InvalidInput
from fedcore.settings.source import Source

HEADER = ["age", "plan", "left"]
ROWS = [[20 + n * 7 % 19, ["basic", "plus"][n % 3 // 2], ["yes", "no"][n % 2]] for n in range(24)]


@pytest.fixture
def summary_of(save, tmp_path):
    def read(rows, suffix="csv", label="left", **stated):
        path = tmp_path / f"table.{suffix}"
        if isinstance(rows, str):
            path.write_text(rows)
        elif suffix == "csv":
            path = save(rows)
        else:
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append(row)
            book.save(path)
        return summarise(Source(path=path, **stated), label=label)

    return read


@pytest.fixture
def assert_whole(summary_of):
    clean = summary_of([HEADER, *ROWS])

    def check(summary, note=""):
        assert (summary.samples, summary.classes) == (24, {"no": 12, "yes": 12})
        assert {name: summary.columns[name] for name in clean.columns} == clean.columns
        assert note in " ".join(summary.notes)

    return check


def with_column(name, cells):
    return [[*HEADER, name], *([*row, cell] for row, cell in zip(ROWS, cells, strict=True))]


@pytest.mark.parametrize("delimiter", "\t ,")
def test_row_names_without_a_header_cell(save, assert_whole, delimiter):
    rows = [HEADER, *([f"car {at}", *row] for at, row in enumerate(ROWS))]
    path = save(rows, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    assert_whole(summarise(path, label="left"), "read as row names")


@pytest.mark.parametrize("first", [("id", range(24)), ("ward", [1, 2] * 12)])
def test_a_short_header_stops_unless_the_first_column_names_the_rows(summary_of, first):
    rows = [[first[0], *HEADER[:2]], *([at, *row] for at, row in zip(first[1], ROWS, strict=True))]
    with pytest.raises(InvalidInput, match="the header has 3 names, but the rows have 4 cells"):
        summary_of(rows, label="plan")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("label", ["", "yes", "left"])
def test_a_file_with_no_header(summary_of, assert_whole, suffix, label):
    with pytest.raises(InvalidInput, match=r"there is no header.* 3 columns with --column-names"):
        summary_of([["Customers"], *ROWS], suffix, label)
    assert_whole(summary_of([["Customers"], *ROWS], suffix, column_names="age, plan, left"))


@pytest.mark.parametrize("columns", [slice(0, 1), slice(1, 3)])
def test_no_header_above_only_numbers_or_only_words(summary_of, columns):
    with pytest.raises(InvalidInput, match="there is no header"):
        summary_of([row[columns] * 2 for row in ROWS], label="")


def test_no_header_where_the_first_row_lacks_a_number(summary_of):
    with pytest.raises(InvalidInput, match="there is no header"):
        summary_of([["unknown", *ROWS[0][1:], 3], *([*row, 4] for row in ROWS)], label="")


def test_numbers_may_be_names(summary_of):
    rows = [[row[0], row[0] % 5, row[0] % 3] for row in ROWS]
    assert list(summary_of([[0, 1, 2], *rows], label="").columns) == ["0", "1", "2"]
    assert summary_of([[450, 470, 2], *rows], label="2", header_row=1).samples == 24


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_header_whose_last_name_is_blank(summary_of, assert_whole, suffix):
    rows = [["Customers"], ["age", "plan", ""], *ROWS]
    assert summary_of(rows, suffix, "").samples == 24
    assert summary_of(rows, suffix, "unnamed column 3").classes == {"no": 12, "yes": 12}
    assert_whole(summary_of(rows, suffix, column_names=HEADER), "replace the header in row 2")
    with pytest.raises(InvalidInput, match="has 2 names, but the rows have 3 cells"):
        summary_of(rows, suffix, column_names=["age", "left"])


def test_a_second_header(summary_of, assert_whole):
    rows = [[*names, names[0] + "2"] for names in (["X1", "X2", "Y"], HEADER)]
    rows += [[*row, row[0]] for row in ROWS]
    with pytest.raises(InvalidInput, match="row 2 looks like a second header"):
        summary_of(rows, label="Y")
    assert_whole(summary_of(rows))
    assert_whole(summary_of([["# remark"]] * 80 + rows, header_row=82))


def test_aligned_columns(summary_of, assert_whole):
    head, *lines = ["  {:>4}   {:<8} {} \n".format(*row) for row in [HEADER, *ROWS]]
    assert_whole(summary_of("".join([head, "-" * 20 + "\n", *lines])))
    assert summary_of("".join([head, *lines]).replace("  basic", "\tbasic"), label="").samples == 24


def test_arff(summary_of, assert_whole):
    head = "% a remark\n@RELATION shop\n@attribute 'age' real\n@attribute plan{basic,plus}\n"
    head += "@attribute left {yes,no}\n@attribute note string\n\n@data\n% rows, at last\n"
    rows = "".join(f"{age}, '{plan}', {left},'it\\'s, so'\n" for age, plan, left in ROWS)
    assert_whole(summary_of(head + rows, "arff"))
    with pytest.raises(InvalidInput, match="sparse ARFF"):
        summary_of(head + "{0 20, 2 yes}\n", "arff")


@pytest.mark.parametrize(
    ("content", "kind"),
    [('[{"age": 3}]', "JSON"), ("<stata_dta><header>", "Stata"), ("<html><table>", "HTML")],
)
def test_another_format_is_named(summary_of, content, kind):
    with pytest.raises(InvalidInput, match=f"this is (a )?{kind}"):
        summary_of(content)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("footer", [[["(24 rows)"]], [[], *[["Sum lent: 4"]] * 8]])
def test_footers(summary_of, assert_whole, suffix, footer):
    assert_whole(summary_of([HEADER, *ROWS, *footer], suffix), "outside the table")
    assert summary_of([HEADER, *ROWS, *footer], suffix, "").samples == 24


def test_headings_and_repeated_headers_between_rows(summary_of, assert_whole):
    rows = [HEADER, *ROWS[:9], [], ["Older loans"], HEADER, *ROWS[9:]]
    assert_whole(summary_of(rows), "skipped 1 repetition of the header")
    with pytest.raises(InvalidInput, match="row 11 has 1 cell"):
        summary_of([HEADER, *ROWS[:9], ["31 basic"], *ROWS[9:]])
    with pytest.raises(InvalidInput, match="row 26 has 1 cell"):
        summary_of([HEADER, *ROWS, ["31;basic;yes"]])


def test_rows_with_no_label(summary_of, assert_whole, save):
    rows = [HEADER, *ROWS[:5], [900, "plus", "NA"], *ROWS[5:], [950, "plus", " "]]
    assert_whole(summary_of(rows), "left out 2 rows with no label in column 'left', from row 7")
    assert len(load_inputs(save(rows), infer_schema([save(rows)], label="left"))) == 26
    with pytest.raises(InvalidInput, match="If it stands for another class"):
        summary_of([HEADER, *([*row[:2], row[2].replace("no", "")] for row in ROWS)])


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("SK_ID_CURR", [100_000 + n**3 for n in range(24)], "ignored"),
        ("DAYS_ID_PUBLISH", [-(n**2) - 1 for n in range(24)], "number"),
        ("years_id_held", [n % 7 for n in range(24)], "number"),
        ("desk", [1, 2, 3, 4, "A", "B"] * 4, "category"),
        ("diagnosis", [250.83, 428, 414, 786, "V57", "E909"] * 4, "category"),
    ],
)
def test_identifiers_and_codes(summary_of, name, cells, kind):
    assert summary_of(with_column(name, cells)).columns[name].type == kind


def test_words_among_numbers_are_no_codes(summary_of):
    with pytest.raises(InvalidInput, match=r"'about 30' is not a number.* include 'UNKNOWN'"):
        summary_of(with_column("years", [1, 2, 3, 4, "about 30", "UNKNOWN"] * 4))


def test_a_measurement_is_no_label(summary_of, save):
    rows = with_column("price", [n * 1.37 for n in range(24)])
    with pytest.raises(InvalidInput, match=r"24 different numbers.* a measurement and not a class"):
        summary_of(rows, label="price")
    with pytest.raises(InvalidInput, match="a measurement"):
        infer_schema([save(rows)], label="price")
    stars = summary_of(with_column("stars", [0.5, 1.5, 2.5, 3] * 6), label="stars")
    assert len(stars.classes) == 4


@pytest.mark.parametrize(
    ("name", "cells", "noted"),
    [
        ("opened", [45_292 + n**2 for n in range(24)], "from 2024-01-01 to 2025-06-13"),
        ("birth_date", [18_264 + n**2 for n in range(24)], "from 1950-01-01"),
        ("salary", [35_000 + 500 * n for n in range(24)], None),
    ],
)
def test_serial_dates_are_pointed_out(summary_of, name, cells, noted):
    notes = " ".join(summary_of(with_column(name, cells)).notes)
    assert f"serial dates, {noted}" in notes if noted else "serial" not in notes


def test_all_problems_are_reported_at_once(grid, save, schema):
    grid[3][2], grid[5][3], grid[7][5], grid[9][7] = "old", "much", "2023-02-30", "bad"
    grid[11], grid[12] = grid[11][:5], grid[12][:6]
    with pytest.raises(InvalidInput, match="has 5 problems") as site:
        load_samples(save(grid), schema)
    assert sorted(map(int, re.findall(r"csv: row (\d+)", str(site.value)))) == [4, 6, 8, 10, 12]
    assert "do not fit either: 13." in str(site.value)
    with pytest.raises(InvalidInput, match=r"(?s)has 5 problems.*no column 'class'"):
        summarise(save(grid), label="class")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", "базовый семейный льготный пробный"),
        ("shift_jis", "男性 女性 契約あり 解約した"),
        ("cp949", "서울 부산 대구 인천"),
    ],
)
def test_any_encoding_is_found(save, encoding, words):
    summary = summarise(
        save(with_column("word", words.split() * 6), encoding=encoding), label="word"
    )
    assert summary.classes == dict.fromkeys(words.split(), 6)


def test_a_stated_encoding_overrules(grid, save, assert_clean, schema):
    path = save(grid, encoding="cp1252")
    assert_clean(Source(path=path, encoding="cp1252"))
    with pytest.raises(InvalidInput, match="is not utf-8 text"):
        load_samples(Source(path=path, encoding="utf-8"), schema)


def test_a_stated_delimiter(save, assert_whole):
    path = save([HEADER, *ROWS], delimiter="^")
    assert_whole(summarise(Source(path=path, delimiter="^"), label="left"))


@pytest.mark.parametrize(("decimal", "most"), [(".", 20), (",", 1250)])
def test_a_stated_decimal_mark(summary_of, decimal, most):
    rows = with_column("fee", ["1.250", "20"] * 12)
    with pytest.raises(InvalidInput, match="--decimal"):
        summary_of(rows)
    assert summary_of(rows, decimal=decimal).columns["fee"].max == most


def test_a_stated_decimal_mark_is_for_text_alone(summary_of):
    rows = with_column("fee", [1.5, 2.125, "3,25"] * 8)
    fee = summary_of(rows, "xlsx", decimal=",").columns["fee"]
    assert (fee.min, fee.max) == (1.5, 3.25)
    with pytest.raises(InvalidInput, match="stated decimal mark"):
        summary_of(rows, decimal=",")


@pytest.mark.parametrize(
    ("order", "date"), [("dmy", "2003-02-01"), ("mdy", "2003-01-02"), ("ymd", "2001-02-03")]
)
def test_a_stated_date_order(summary_of, order, date):
    rows = with_column("opened", ["01/02/03", "1.2.03" if order != "ymd" else "01.2.3"] * 12)
    summary = summary_of(rows, date_order=order)
    assert (summary.columns["opened"].min, summary.columns["opened"].max) == (date, date)
    assert "years of two digits" in " ".join(summary.notes)


def test_a_stated_sheet(tmp_path):
    book = openpyxl.Workbook()
    for name, rows in [("North", ROWS), ("South", [["#DIV/0!", "plus", "no"], *ROWS[:9]])]:
        sheet = book.create_sheet(name)
        for row in [HEADER, *rows]:
            sheet.append(row)
    book.save(path := tmp_path / "both.xlsx")
    south = summarise(Source(path=path, sheet="south"), label="left")
    assert (south.samples, south.columns["age"].missing) == (10, 1)
    assert "1 cell with an error ('#DIV/0!')" in " ".join(south.notes)
    with pytest.raises(InvalidInput, match=r"no sheet 'East'.* 'North', 'South'"):
        summarise(Source(path=path, sheet="East"))
    assert np.isclose(south.columns["age"].mean, np.mean([row[0] for row in ROWS[:9]]))
