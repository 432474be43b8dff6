import numpy as np
import pytest

from fedcore.data import infer_schema, load_samples
from fedcore.errors import InvalidInput
from fedcore.messages.schema import Schema
from fedcore.rpc.messages import from_message, to_message
from fedcore.stubs import schema_pb2

SMALL = list(range(1, 91, 4))
LARGE = [1000 * n for n in SMALL]
DOLLARS, PERCENT = [f"${n}" for n in SMALL], [f"{n}%" for n in SMALL]
FRACTIONS = [n / 100 for n in SMALL]


@pytest.fixture
def table(save):
    return lambda cells, name: save(
        [["x", "y"], *([cell, "ab"[at % 2]] for at, cell in enumerate(cells))], name
    )


@pytest.fixture
def read(table):
    """The numbers that a site's cells stand for, recovered from its features."""

    def read(seeds, cells):
        schema = infer_schema([table(seeds, "seeds.csv")], label="y")
        schema = from_message(to_message(schema, schema_pb2.Schema), Schema)
        (column,), samples = schema.columns, load_samples(table(cells, "site.csv"), schema)
        return np.sinh(samples.features[:, 0] * column.scale + column.center) * column.knee

    return read


@pytest.mark.parametrize(
    ("seeds", "cells", "message"),
    [
        (LARGE, ["12.500", "45.000", "7.250"], "thousands mark, .* size of the seed data"),
        (SMALL, ["12,500", "45,000"], "thousands mark, .* size of the seed data"),
        (SMALL, ["1.200", "20"], "thousands mark, and the file does not show"),
        (SMALL, ["12%", "80%"], "has a per cent sign"),
        (PERCENT, ["12", "80"], "has no per cent sign"),
        (DOLLARS, ["€12", "€80"], r"is not in '\$'"),
        (DOLLARS, ["12%", "80%"], r"is not in '\$'"),
    ],
)
def test_another_mark_or_unit_stops(read, seeds, cells, message):
    with pytest.raises(InvalidInput, match=f"site.csv: row 2.*column 'x'.*{message}"):
        read(seeds, cells)


@pytest.mark.parametrize(
    ("seeds", "cells", "expected"),
    [
        (SMALL, ["12.500", "45.000"], [12.5, 45]),
        (LARGE, ["12,500", "45,000"], [12_500, 45_000]),
        (PERCENT, ["12.500%", "80.000%"], [0.125, 0.8]),
        (PERCENT, ["0.12", "0.8"], [0.12, 0.8]),
        (FRACTIONS, ["12%", "80%"], [0.12, 0.8]),
        (DOLLARS, ["12", "80"], [12, 80]),
    ],
)
def test_the_same_numbers_written_another_way(read, seeds, cells, expected):
    np.testing.assert_allclose(read(seeds, cells), expected, rtol=1e-5)


def test_seed_files_must_agree(table):
    files = [table(DOLLARS, "one.csv"), table([f"€{n}" for n in SMALL], "two.csv")]
    with pytest.raises(InvalidInput, match=r"one\.csv: .* is not in '€'"):
        infer_schema(files, label="y")


def test_another_size_or_an_unknown_currency_is_pointed_out(read, caplog):
    read(LARGE, [12_000, 45_000, 7_000])
    assert not caplog.text
    read(LARGE, ["€12", "€45", "€7"])
    assert "'x' is typically 12 here, but about 40,000 in the seed data" in caplog.text
    assert "'x' is in '€', and the seed data names no currency" in caplog.text
