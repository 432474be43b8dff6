"""Runs whose data is a query, a glob or standard input: resuming them, and packing them."""

import csv
import io
import sqlite3
import sys
from contextlib import closing

import pytest
import typer
from typer.testing import CliRunner

from coordinator.store.run_store import RunStore
from fedcore.data.seed_set import load_seeds
from fedcore.data.tables.formats.unpacking import standard_input
from fedcore.errors import InvalidInput
from fedcore.settings.file import parse_settings
from fedcore.system.run_folder import RunFolder
from fedmerit.cli.commands.centre.init import init
from fedmerit.demo.customers import write_customers
from fedmerit.launch.packing import pack_folder
from fedmerit.launch.prepare import prepared, refreshed

SHUFFLED = "SELECT * FROM customers ORDER BY random()"


@pytest.fixture
def sql(tmp_path):
    def execute(statement, rows=((),)):
        with closing(sqlite3.connect(tmp_path / "crm.db")) as connection, connection:
            connection.executemany(statement, rows)

    write_customers(tmp_path / "seed.csv", 60, 1)
    header, *rows = csv.reader((tmp_path / "seed.csv").read_text("utf-8").splitlines())
    with closing(sqlite3.connect(tmp_path / "crm.db")) as connection:
        connection.execute(f"CREATE TABLE customers ({', '.join(header)})")
    execute(f"INSERT INTO customers VALUES ({', '.join('?' * len(header))})", rows)
    return execute


@pytest.fixture
def resume(tmp_path, sql):
    def prepare(seeds, site="seed.csv"):
        document = {
            "task": {"seed_data": seeds, "label": "tier"},
            "sites": [{"name": "north", "data": site}],
        }
        with prepared(parse_settings(document, tmp_path), tmp_path / "run") as run:
            RunStore(run.database).close()
            return run.settings()

    return prepare


@pytest.fixture
def pipe(monkeypatch):
    def pipe_in(content):
        standard_input.cache_clear()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))

    yield pipe_in
    standard_input.cache_clear()


def test_only_other_rows_make_a_seed_query_count_as_changed(resume, sql):
    query = {"path": "crm.db", "query": SHUFFLED}
    copy = resume(query).task.seed_data[0].path
    sql("UPDATE customers SET rowid = -rowid")
    assert resume(query).task.seed_data[0].path == copy
    sql("DELETE FROM customers WHERE rowid = -1")
    with pytest.raises(InvalidInput, match=rf"crm\.db has changed.* Name .*{copy.name} in its"):
        resume(query)
    assert resume(str(copy)).task.seed_data[0].path == copy


def test_a_listed_site_runs_its_own_query(resume, sql):
    query = {"path": "crm.db", "query": SHUFFLED}
    assert resume("seed.csv", query).sites[0].agreed_samples == 60
    sql("DELETE FROM customers WHERE rowid = 1")
    assert resume("seed.csv", query).sites[0].data.query == SHUFFLED


def test_only_the_encoding_may_be_stated_later(resume):
    resume("seed.csv", "se*.csv")
    assert (
        resume({"path": "seed.csv", "encoding": "ascii"}, "se*.csv").task.seed_data[0].encoding
        == "ascii"
    )
    with pytest.raises(InvalidInput, match=r"another task\.seed_data"):
        resume({"path": "seed.csv", "decimal": ","}, "se*.csv")


def test_another_file_in_a_glob_is_a_change(resume, tmp_path):
    resume("seed*.csv")
    resume("seed*.csv")
    write_customers(tmp_path / "seed-2.csv", 10, 2)
    with pytest.raises(InvalidInput, match=r"seed\*\.csv has changed"):
        resume("seed*.csv")


def test_what_is_piped_in_is_kept(resume, pipe, tmp_path):
    pipe(content := (tmp_path / "seed.csv").read_bytes())
    assert resume("seed.csv", "-").sites[0].data.path.read_bytes() == content
    pipe(content)
    resume("seed.csv", "-")
    pipe(b"")
    with pytest.raises(InvalidInput, match="Standard input has changed"):
        resume("seed.csv", "-")


@pytest.mark.parametrize(
    "seeds", [["env:CRM", "--query", SHUFFLED], ["se*.csv", "--encoding=utf-8"], ["-"]]
)
def test_a_packed_folder_holds_its_seeds(sql, pipe, tmp_path, monkeypatch, seeds):
    monkeypatch.setenv("CRM", f"sqlite:///{tmp_path}/crm.db")
    monkeypatch.chdir(tmp_path)
    pipe(b"")
    (app := typer.Typer()).command()(init)
    arguments = ["fed", "--label=tier", "--seed-data", *seeds]
    CliRunner().invoke(app, arguments, (tmp_path / "seed.csv").read_bytes(), catch_exceptions=False)
    pipe(b"")
    pack_folder(refreshed(tmp_path / "fed"), "gan", tmp_path / "gan")
    (tmp_path / "crm.db").unlink()
    (tmp_path / "seed.csv").unlink()
    packed = RunFolder(tmp_path / "gan")
    assert len(load_seeds(packed.settings().task, packed.schema())[0]) == 60
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(b"crm.db" in file.read_bytes() for file in files)
