import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from fedcore.data import infer_schema
from fedcore.errors import InvalidInput
from fedmerit.cli.commands.check import check

TABLE = """Customers
id;age;joined;city;tier
1;20,5;31.01.2024;Bern;good
2;30;01.02.2024;bern;Good
3;NA;02.02.2024;Bern;poor
4;39,5;01.02.2024;Basel;poor
"""


def run(*arguments):
    app = typer.Typer()
    app.command()(check)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def table(tmp_path):
    (tmp_path / "site.csv").write_text(TABLE)
    return tmp_path / "site.csv"


def test_json(table):
    report = json.loads(run(table, "--label", "tier", "--json"))
    assert (report["samples"], report["classes"]) == (4, {"good": 2, "poor": 2})
    columns = report["columns"]
    assert columns["id"]["type"] == "ignored"
    assert columns["age"] == {"type": "number", "missing": 1, "mean": 30, "min": 20.5, "max": 39.5}
    assert (columns["joined"]["type"], columns["joined"]["min"]) == ("date", "2024-01-31")
    assert columns["city"]["commonest"] == {"Bern": 3, "Basel": 1}
    assert "skipped 1 row above the header" in report["notes"][0]


def test_without_a_label(table):
    assert json.loads(run(table, "--json"))["classes"] == {}
    assert "Add --label" in run(table)


def test_against_a_run_folder(table, tmp_path):
    (tmp_path / "schema.json").write_text(infer_schema([table], label="tier").model_dump_json())
    table.write_text("TIER,City,Age,Joined,floor\npoor,Chur,50,2024-02-01,3\n")
    report = json.loads(run(table, "--schema", tmp_path, "--json"))
    assert report["classes"] == {"good": 0, "poor": 1}
    assert report["columns"]["floor"]["type"] == "ignored"
    assert "'Chur'" in run(table, "--schema", tmp_path / "schema.json")
    with pytest.raises(InvalidInput, match="The schema fixes"):
        run(table, "--schema", tmp_path, "--label", "floor")
    with pytest.raises(InvalidInput, match="not a schema"):
        run(table, "--schema", table)


def test_images(tmp_path):
    np.savez(tmp_path / "site.npz", images=np.zeros((3, 8, 10), np.uint8), labels=[4, 4, 7])
    assert "3 images, read as 10 wide, 8 high, grey" in run(tmp_path / "site.npz")
    assert json.loads(run(tmp_path / "site.npz", "--json"))["classes"] == {"4": 2, "7": 1}


def test_users_text_stays_text(table):
    table.write_text(TABLE.replace("poor", "[/red]:cat:\x1b[2J"), "utf-8-sig")
    shown = run(table, "--label", "tier")
    assert r"[/red]:cat:\x1b[2J" in shown and "\x1b" not in shown
