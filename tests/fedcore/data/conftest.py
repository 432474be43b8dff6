import csv
import logging

import numpy as np
import pytest

from fedcore.data import infer_schema, load_samples


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("FEDMERIT_CACHE", str(tmp_path / "cache"))
    caplog.set_level(logging.INFO, "fedmerit.data")


@pytest.fixture
def save(tmp_path):
    def save(rows, name="site.csv", encoding="utf-8", **dialect):
        path = tmp_path / name
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, **dialect).writerows(rows)
        return path

    return save


@pytest.fixture
def grid():
    """A clean table of 36 rows under its header."""
    random = np.random.default_rng(0)
    header = ["customer_id", "name", "age", "credit limit", "rate", "joined", "city", "tier"]
    return [header] + [
        [
            f"{7 * row:05d}",
            f"Customer {row}",
            str(random.integers(18, 80)),
            str(random.integers(1, 90) * 10_000),
            "" if row % 9 == 4 else f"{random.normal(0, 2000):.2f}",
            str(np.datetime64("2020-01-01") + np.timedelta64(random.integers(1500), "D")),
            ["Zürich", "São Paulo", "Köln", "Málaga"][row % 4],
            ["good", "premium", "very poor"][row % 3],
        ]
        for row in range(36)
    ]


@pytest.fixture
def schema(grid, save):
    return infer_schema([save(grid, "clean.csv")], label="tier")


@pytest.fixture
def assert_clean(schema, tmp_path):
    """The file gives the clean file's tensors, both as a site's data and as seed data."""
    clean = load_samples(tmp_path / "clean.csv", schema)

    def check(path, as_seeds=True):
        for used in [schema, infer_schema([path], label="tier")] if as_seeds else [schema]:
            samples = load_samples(path, used)
            np.testing.assert_array_equal(samples.features, clean.features)
            np.testing.assert_array_equal(samples.labels, clean.labels)

    return check
