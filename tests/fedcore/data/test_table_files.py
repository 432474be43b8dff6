import datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fedcore.data import infer_schema, limits, load_inputs, load_samples
from fedcore.errors import InvalidInput

AGE, LIMIT, RATE, JOINED, CITY, TIER = range(2, 8)


def changed(grid, column, change):
    return grid[:1] + [[*row[:column], change(row[column]), *row[column + 1 :]] for row in grid[1:]]


def typed(grid):
    for column, kind in [(AGE, int), (LIMIT, float), (JOINED, datetime.date.fromisoformat)]:
        grid = changed(grid, column, kind)
    return changed(grid, RATE, lambda cell: float(cell) if cell else None)


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_encodings_and_delimiters(grid, save, assert_clean, encoding, delimiter):
    assert_clean(save(grid, encoding=encoding, delimiter=delimiter))


@pytest.mark.parametrize("ending", ["\n", "\r"])
def test_line_endings(grid, save, assert_clean, ending):
    assert_clean(save(grid, "site.TSV", delimiter="\t", lineterminator=ending))


@pytest.mark.parametrize("delimiter", ",;")
def test_decimal_commas(grid, save, assert_clean, delimiter):
    grid = changed(grid, RATE, lambda cell: cell.replace(".", ","))
    assert_clean(save(grid, delimiter=delimiter))


def test_one_typographic_sign_does_not_change_the_encoding(grid, save, assert_clean):
    assert_clean(save(changed(grid, RATE, lambda cell: cell.replace("-", "−"))))


FORMS = {
    "title rows": lambda g: [["Customers, all regions"], ["Exported", "2024-01-31"], [], *g],
    "padded title": lambda g: [["Customers"] + [""] * 7, [""] * 8, *g],
    "empty rows": lambda g: [[], *g[:5], [], [" "], [""] * 8, ["", ""], *g[5:], [], []],
    "spaces": lambda g: [[f" {cell}\xa0" for cell in row] for row in g],
    "capitals": lambda g: [[cell.upper() for cell in row] for row in g],
    "column order": lambda g: [row[::-1] for row in g],
    "header spelling": lambda g: [[name.title().replace(" ", "_") for name in g[0]], *g[1:]],
    "label spelling": lambda g: changed(g, TIER, lambda cell: cell.title().replace(" ", "-")),
    "exponents": lambda g: changed(g, LIMIT, lambda cell: f"{int(cell):.2E}"),
    "thousands": lambda g: changed(g, LIMIT, lambda cell: f"${int(cell):,}"),
    "NA": lambda g: changed(g, RATE, lambda cell: cell or "NA"),
    "dotted dates": lambda g: changed(g, JOINED, lambda cell: ".".join(cell.split("-")[::-1])),
    "empty margins": lambda g: [["", *row, ""] for row in g],
    "delimiter after data": lambda g: g[:1] + [[*row, ""] for row in g[1:]],
    "delimiter after header": lambda g: [[*g[0], ""], *g[1:]],
    "index column": lambda g: [[at or "", *row] for at, row in enumerate(g)],
    "line break in a cell": lambda g: changed(g, 1, lambda cell: cell.replace(" ", "\n")),
}


@pytest.mark.parametrize("form", FORMS)
def test_untidy_forms(grid, save, assert_clean, form):
    assert_clean(save(FORMS[form](grid)))


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
def test_chinese_headers_and_labels(save, encoding):
    rows = [["客户编号", "姓名", "年龄", "城市", "等级"]] + [
        [n, f"客户{n}", 20 + n % 7, ["北京", "上海"][n % 2], ["优质", "良好", "普通"][n % 3]]
        for n in range(30)
    ]
    clean = save(rows, "clean.csv")
    schema = infer_schema([clean], label="等级")
    assert [column.name for column in schema.used_columns] == ["城市", "年龄"]
    assert schema.id_column == "客户编号"
    site = load_samples(save([["客户名单"], *rows], encoding=encoding), schema)
    np.testing.assert_array_equal(site.features, load_samples(clean, schema).features)
    assert [schema.classes[label] for label in site.labels[:3]] == ["优质", "良好", "普通"]


def test_workbook(grid, tmp_path, assert_clean, caplog):
    rows = [["Customers"], [], *typed(grid)]
    assert_clean(workbook(tmp_path / "site.xlsx", About=[["Read me"]], Data=rows))
    assert "read sheet 'Data', not 'About'" in caplog.text
    assert "skipped 1 row above the header: 'Customers'" in caplog.text


def test_a_workbook_number_with_three_decimals_is_not_ambiguous(save, tmp_path):
    rows = [["x", "y"], *([1.001 + n, "ab"[n % 2]] for n in range(0, 27, 3))]
    schema = infer_schema([save(rows)], label="y")
    np.testing.assert_array_equal(
        load_samples(workbook(tmp_path / "site.xlsx", Data=rows), schema).features,
        load_samples(save(rows), schema).features,
    )


def test_two_sheets_that_fit_are_ambiguous(grid, tmp_path, schema):
    with pytest.raises(InvalidInput, match="'North', 'South' could each be the table"):
        load_samples(workbook(tmp_path / "site.xlsx", North=grid, South=grid), schema)


def test_parquet(grid, tmp_path, assert_clean):
    columns = {name: pa.array(cells) for name, *cells in zip(*typed(grid), strict=True)}
    columns["city"] = columns["city"].dictionary_encode()
    columns["joined"] = columns["joined"].cast(pa.timestamp("ns", "UTC"))
    pq.write_table(pa.table(columns), tmp_path / "site.parquet", row_group_size=10)
    assert_clean(tmp_path / "site.parquet")


def test_extra_columns_are_left_out_and_named(grid, save, assert_clean, caplog):
    assert_clean(save([[*row, "notes"] for row in grid]), as_seeds=False)
    assert "left out: 'notes'" in caplog.text


def test_a_site_may_lack_classes_and_unused_columns(grid, save, schema):
    rows = [row[2:] for row in grid if row[TIER] in ("tier", "premium")]
    assert load_samples(save(rows), schema).label_counts(3) == [0, 12, 0]


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        (TIER, "premum", "is not one of the classes .* Did you mean 'premium'.* seed data"),
        (AGE, "about 30", "is not a number"),
        (AGE, "inf", "is not finite"),
        (JOINED, "2023-02-30", "is not a date"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_bad_cell_is_located(grid, save, tmp_path, schema, column, cell, message, suffix):
    grid[9][column], grid[2][1] = cell, "two\nlines"
    rows = [["Title"], [], *grid[:4], [], [" "], *grid[4:]]
    path = save(rows) if suffix == "csv" else workbook(tmp_path / "site.xlsx", Data=rows)
    place = f"site.{suffix}: row 14, column '{grid[0][column]}': '{cell}'"
    with pytest.raises(InvalidInput, match=f"{place} {message}"):
        load_samples(path, schema)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda g: [], "the file is empty"),
        (lambda g: g[:1], "no rows under the header"),
        (lambda g: [row[:AGE] + row[AGE + 1 :] for row in g], "lacks 1 column .*'age'"),
        (lambda g: [row[:TIER] for row in g], "no column 'tier' for the label"),
        (lambda g: [[*row, row[AGE]] for row in g], "columns 3 and 9 are both named 'age'"),
        (lambda g: [*g[:-1], g[-1][:4]], "row 37 has 4 cells, but the header has 8"),
        (lambda g: [*g[:5], [*g[5], "x"], *g[6:]], "row 6 has 9 cells"),
    ],
)
def test_a_bad_table_is_explained(grid, save, schema, damage, message):
    with pytest.raises(InvalidInput, match=message):
        load_samples(save(damage(grid)), schema)


def test_a_stray_quote_does_not_swallow_rows_in_silence(grid, schema, tmp_path, caplog):
    path, lines = tmp_path / "site.csv", [",".join(row) + ",note" for row in grid]
    lines[5] = lines[5].replace("note", '"note')
    path.write_text("\n".join(lines), "utf-8")
    with pytest.raises(InvalidInput, match="row 6 opens a double quote"):
        load_samples(path, schema)
    lines[9] += '"'
    path.write_text("\n".join(lines), "utf-8")
    load_samples(path, schema)
    assert "row 6, column 9: this cell spans lines" in caplog.text


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.npz"])
def test_a_file_of_noise_or_none_is_refused(tmp_path, schema, name):
    with pytest.raises(InvalidInput, match="no such file"):
        load_samples(tmp_path / name, schema)
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(InvalidInput, match=name):
        load_samples(tmp_path / name, schema)


@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "TABLE_BYTES", "ENCODED_VALUES", "CLASSES"])
def test_limits(grid, save, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InvalidInput, match="more than the limit of 2"):
        load_samples(save(grid), infer_schema([save(grid)], label="tier"))


def test_inputs_need_no_label_and_keep_their_ids(grid, save, schema):
    inputs = load_inputs(save([row[:TIER] for row in grid]), schema)
    assert (inputs.id_name, inputs.ids[:2]) == ("customer_id", ["00000", "00007"])
    np.testing.assert_array_equal(inputs.features, load_samples(save(grid), schema).features)
    anonymous = load_inputs(save([row[AGE:] for row in [*grid[:2], [""] * 8, grid[2]]]), schema)
    assert (len(anonymous), anonymous.id_name, anonymous.ids) == (2, "row", ["2", "4"])
