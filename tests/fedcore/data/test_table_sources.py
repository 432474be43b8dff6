"""Tables that are packed, piped in, spread over files or kept in SQLite."""

import bz2
import gzip
import io
import lzma
import sqlite3
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fedcore.data import load_inputs, load_samples
from fedcore.data.tables.formats.unpacking import standard_input
from fedcore.errors import InvalidInput
from fedcore.settings.source import Source

ALL = "SELECT * FROM customers"


def zipped(content, *others):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("in/site.csv", "__MACOSX/._site.csv", *others):
            archive.writestr(name, content)
    return file.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("./site.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
    "zip": zipped,
    "tar.gz": tarred,
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files(grid, save, tmp_path, assert_clean, schema, suffix):
    packed = PACKERS[suffix](save(grid).read_bytes())
    (path := tmp_path / f"site.csv.{suffix}").write_bytes(packed)
    assert_clean(path, as_seeds=False)
    path.write_bytes(packed[:-40])
    with pytest.raises(InvalidInput, match="cannot be unpacked"):
        load_samples(path, schema)


def test_one_file_of_an_archive(grid, save, tmp_path, assert_clean, schema):
    (path := tmp_path / "all.zip").write_bytes(zipped(save(grid).read_bytes(), "test.csv"))
    with pytest.raises(InvalidInput, match=r"several files.* as in 'all.zip/in/site.csv'"):
        load_samples(path, schema)
    assert_clean(path / "in/site.csv", as_seeds=False)


def test_standard_input(grid, save, assert_clean, monkeypatch):
    piped = io.BytesIO(gzip.compress(save(grid).read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    standard_input.cache_clear()
    assert_clean(Path("-"))
    standard_input.cache_clear()


def test_a_glob(grid, save, tmp_path, assert_clean, schema):
    (tmp_path / "[2024]").mkdir()
    save(grid[:20], "[2024]/a.csv")
    save([row[::-1] for row in [grid[0], *grid[20:]]], "[2024]/b.csv", delimiter=";")
    save(grid[:1], "[2024]/no rows.csv")
    assert_clean(pattern := tmp_path / "[2024]/*.csv")
    save([row[2:] for row in grid[:2]], "[2024]/c.csv")
    with pytest.raises(InvalidInput, match=r"c.csv: only one .* 'customer_id', 'name'"):
        load_samples(pattern, schema)
    save([grid[0], [*grid[1][:2], "old", *grid[1][3:]]], "[2024]/c.csv")
    with pytest.raises(InvalidInput, match=r"row 2 of c.csv, column 'age'"):
        load_samples(pattern, schema)
    assert load_inputs(save([row[2:] for row in grid]).with_name("sit?.csv"), schema).ids[0] == (
        "site.csv:2"
    )
    with pytest.raises(InvalidInput, match=r"no Parquet files.* a glob like .*\*\.csv"):
        load_samples(pattern.parent, schema)
    with pytest.raises(InvalidInput, match="no file matches"):
        load_samples(tmp_path / "*.tsv", schema)


def sorted_rows(samples):
    return sorted(np.column_stack([samples.features, samples.labels]).tolist())


def test_a_partitioned_parquet_folder(grid, tmp_path, schema):
    columns = {name: list(cells) for name, *cells in zip(*grid, strict=True)}
    columns["age"] = list(map(int, columns["age"]))
    pq.write_to_dataset(pa.table(columns), folder := tmp_path / "lake", ["city", "tier"])
    (folder / "_SUCCESS").touch()
    (folder / "_temporary").mkdir()
    pq.write_table(pa.table(columns), folder / "_temporary/unfinished.parquet")
    pq.write_table(pa.table(columns)[:0], folder / "part-0.parquet")
    (linked := next(folder.glob("city=Z*"))).symlink_to(linked.rename(tmp_path / "elsewhere"))
    (folder / "latest").symlink_to(next(folder.glob("city=K*")))
    clean = load_samples(tmp_path / "clean.csv", schema)
    assert sorted_rows(load_samples(folder, schema)) == sorted_rows(clean)
    assert load_samples(folder / "*/tier=good", schema).label_counts(3) == [12, 0, 0]
    assert len(load_samples(folder / "city=K%C3%B6ln", schema)) == 9
    (folder / "_delta_log").mkdir()
    with pytest.raises(InvalidInput, match="Delta Lake"):
        load_samples(folder, schema)


@pytest.fixture
def database(grid, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "crm #1.db")) as connection, connection:
        connection.execute(
            'CREATE TABLE customers (customer_id TEXT, name TEXT, age INTEGER, "credit limit" '
            "NUMERIC, rate REAL, joined DATE, city TEXT, tier TEXT)"
        )
        connection.executemany("INSERT INTO customers VALUES (?, ?, ?, ?, ?, ?, ?, ?)", grid[1:])
    return path


def test_a_query_gives_the_same_data_in_any_order(database, assert_clean, monkeypatch):
    monkeypatch.setattr("fedcore.data.tables.formats.database.BATCH_ROWS", 4)
    monkeypatch.setenv("CRM", f"sqlite:///{database}")
    assert_clean(Source(path=database, query=f"{ALL} WHERE name LIKE 'Cu%' ORDER BY random()"))
    assert_clean(Source(path="env:CRM", query=f"{ALL} ORDER BY age;"))


def test_predictions_keep_the_order_of_a_query(database, schema):
    inputs = load_inputs(Source(path=database, query=f"{ALL} ORDER BY 1 DESC"), schema)
    assert inputs.ids[:2] == ["00245", "00238"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (None, "SQLite database, with the tables 'customers'"),
        ("SELECT * FROM clients", "the query failed: no such table: clients"),
        (f"{ALL} WHERE age < 0", "gives no rows"),
        ("DROP TABLE customers", "readonly"),
    ],
)
def test_a_bad_query_is_explained_and_changes_nothing(database, schema, query, message):
    before = database.read_bytes()
    with pytest.raises(InvalidInput, match=message):
        load_samples(Source(path=database, query=query), schema)
    assert database.read_bytes() == before


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("", "CRM is not set"),
        ("password=s3cret", "does not hold a URL"),
        ("postgresql://me:x@s3cret@/crm", "%40"),
        ("postgresql://me:s3cret/crm", "does not hold a URL"),
        ("nosuch://me:s3cret@/crm", "needs a driver"),
        ("sqlite://me:s3cret@/crm.db", "not valid"),
    ],
)
def test_a_bad_url_is_never_shown(schema, monkeypatch, url, message):
    monkeypatch.setenv("CRM", url)
    with pytest.raises(InvalidInput, match=message) as error:
        load_samples(Source(path="env:CRM", query=ALL), schema)
    assert "s3cret" not in str(error.value) and not error.value.__cause__
