import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fedcore.data import infer_schema, load_samples
from fedcore.errors import InvalidInput
from fedcore.messages.schema import Block, Column, Schema


@pytest.fixture
def column_of(save):
    def infer(name, cells, **options):
        rows = [[cell, at % 5, "ab"[at % 2]] for at, cell in enumerate(cells)]
        schema = infer_schema([save([[name, "other", "y"], *rows])], label="y", **options)
        return next(column for column in schema.columns if column.name == name)

    return infer


def test_types(schema, caplog):
    assert {column.name: column.type for column in schema.columns} == {
        "age": "number",
        "city": "category",
        "credit limit": "number",
        "customer_id": "ignored",
        "joined": "date",
        "name": "ignored",
        "rate": "number",
    }
    assert Schema.model_validate_json(schema.model_dump_json()) == schema
    told = " ".join(record.getMessage() for record in caplog.get_records("setup"))
    assert "'customer_id' is left out" in told and "'name' is left out" in told


def test_encoding_by_hand(save, caplog):
    schema = Schema(
        classes=["a", "b"],
        label="y",
        columns=[
            Column(name="x", type="number", knee=4, center=0.5, scale=2, missing=True),
            Column(name="c", type="category", categories=["red", "blue"]),
        ],
    )
    rows = [["x", "c", "y"], [3, "Blue", "b"], ["", "green", "a"], [-1e30, "red", "a"]]
    samples = load_samples(save(rows), schema)
    assert schema.blocks() == [Block("number", 0, 1), Block("choice", 1, 2), Block("choice", 3, 3)]
    # asinh(3/4) = ln 2
    expected = [[(np.log(2) - 0.5) / 2, 1, 0, 0, 1, 0], [0, 0, 1, 0, 0, 1], [-6, 1, 0, 1, 0, 0]]
    np.testing.assert_allclose(samples.features, expected, rtol=1e-6)
    assert (samples.features.dtype, samples.labels.tolist()) == (np.float32, [1, 0, 0])
    assert "read as 'other' in 1 row: 'green'" in caplog.text


def test_order_and_division_into_files_do_not_matter(grid, save, schema):
    first = save([grid[0], *grid[:20:-1]], "first.csv")
    second = save([row[::-1] for row in grid[:21]], "second.csv")
    assert infer_schema([first, second], label="TIER") == schema
    assert infer_schema([second, first], label="tier") == schema


def test_number_classes_are_in_order(save):
    rows = [["x", "y"], *([at % 4, label] for at, label in enumerate(["10", "2", "2.0", "1"] * 3))]
    assert infer_schema([save(rows)], label="y").classes == ["1", "2", "10"]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("CustomerID", [n * n for n in range(40)], "ignored"),
        ("ref", range(100, 140), "ignored"),
        ("ref", [f"X{n}" for n in range(40)], "ignored"),
        ("First Name", ["A", "B", "C", "D"] * 10, "ignored"),
        ("blank", [""] * 40, "ignored"),
        ("branch_id", [11, 12] * 20, "category"),
        ("postcode", ["01067", "80331"] * 20, "category"),
        ("phone", ["yes", "no"] * 20, "category"),
        ("paid", [n * n for n in range(40)], "number"),
        ("index", [n / 7 for n in range(40)], "number"),
        ("constant", [5] * 40, "number"),
    ],
)
def test_kinds_of_column(column_of, name, cells, kind):
    assert column_of(name, cells).type == kind


def test_text_among_seed_numbers_stops_unless_the_type_is_forced(column_of):
    cells = ["1", "2", "3", "4+"] * 5
    with pytest.raises(InvalidInput, match=r"row 5 .*'4\+' is not a number.*`category_columns`"):
        column_of("rooms", cells)
    assert column_of("rooms", cells, categories=["Rooms"]).categories == ["1", "2", "3", "4+"]
    assert column_of("rooms", cells, ignore=["rooms"]).type == "ignored"
    with pytest.raises(InvalidInput, match="Did you mean 'rooms'"):
        column_of("rooms", cells, ignore=["room"])


@pytest.mark.parametrize("values", [["25", "58"], ["2024-01-31", "2023-05-06"]])
def test_a_placeholder_in_most_cells_does_not_make_categories(column_of, values):
    cells = [*values, *["unknown"] * 4] * 5
    with pytest.raises(InvalidInput, match=r"row 4 .*column 'age': 'unknown' is not a"):
        column_of("age", cells)
    assert column_of("age", [cell.replace("unknown", "") for cell in cells]).type != "category"


def test_a_number_among_categories_is_pointed_out(column_of, caplog):
    assert column_of("grade", ["A", "B", "1"] * 5).categories == ["1", "A", "B"]
    assert "'grade' is mostly text" in caplog.text


@pytest.mark.parametrize(
    ("labels", "classes", "merged"),
    [("a A b", ["a", "b"], "'A', 'a'."), ("01 1 001 2", ["1", "2"], "'001', '01', '1'.")],
)
def test_merged_labels_are_named(save, caplog, labels, classes, merged):
    path = save([["x", "y"], *([at % 5, y] for at, y in enumerate(labels.split() * 3))])
    schema = infer_schema([path], label="y")
    assert schema.classes == classes
    load_samples(path, schema)
    assert caplog.text.count(f"these labels are read as one: {merged}") == 2


def test_a_torchvision_data_set_without_torchvision(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision", None)
    with pytest.raises(InvalidInput, match="torchvision:MNIST: this needs torchvision"):
        infer_schema([Path("torchvision:MNIST")])


def test_one_row_does_not_show_in_the_schema(column_of):
    assert column_of("job", ["clerk"] * 20 + ["astronaut"] * 2).categories == ["clerk"]
    usual = list(range(1000, 5000, 100))
    assert column_of("pay", [*usual, 9_000]) == column_of("pay", [*usual, 987_654_321])
    assert column_of("debt", [0] * 40 + [123_456]) == column_of("debt", [0] * 41)


@pytest.mark.parametrize("draw", ["normal", "lognormal", "standard_cauchy"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_features_have_about_unit_scale(save, draw, unit):
    values = getattr(np.random.default_rng(0), draw)(size=2000) * unit
    rows = [["x", "y"], *([value, "ab"[at % 2]] for at, value in enumerate(values))]
    schema = infer_schema([save(rows[:101], "seeds.csv")], label="y")
    features = load_samples(save(rows), schema).features
    assert abs(features.mean()) < 0.4 and 0.7 < features.std() < 1.5


def test_another_unit_is_pointed_out(grid, save, schema, caplog):
    for row in grid[1:]:
        row[2] = int(row[2]) * 365
    load_samples(save(grid), schema)
    assert "column 'age' is typically" in caplog.text


def test_seed_data_needs_a_label_two_classes_and_a_feature(grid, save):
    with pytest.raises(InvalidInput, match="which column holds the class"):
        infer_schema([save(grid)])
    with pytest.raises(InvalidInput, match="only the class 'good'"):
        infer_schema([save(grid[:1] + grid[1::3])], label="tier")
    with pytest.raises(InvalidInput, match="no column is left"):
        infer_schema([save([[row[0], row[-1]] for row in grid])], label="tier")


def test_imports_stay_light():
    script = (
        "import sys, fedcore.messages.schema; assert not {'pandas', 'pyarrow'} & set(sys.modules);"
        "import fedcore.data; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
