import csv
import json
from decimal import Decimal

import pytest
from markupsafe import escape

from fedcore.errors import InvalidInput
from fedmerit.cli.commands.centre.report import report
from tests.coordinator.run_on_paper import CLASSES, COLUMN, write_run

QUALITIES = {"优质用户": 0.8, "=1+1": 0.3, "<script>": 0.75, "[bold]x": 0.15}


@pytest.fixture
def root(tmp_path):
    return write_run(tmp_path / "run", QUALITIES, unagreed=["[bold]x"]).root


def written(root, stem="contributions"):
    page, document, table = (
        (root / "reports" / f"{stem}.{kind}").read_text("utf-8-sig")
        for kind in ("html", "json", "csv")
    )
    return page, json.loads(document), list(csv.DictReader(table.splitlines()))


def test_the_default_report_has_nothing_by_class_and_the_full_one_has(root):
    report(root)
    report(root, full=True)
    shared, full = written(root), written(root, "contributions-full")
    for name in ("secret", "2+2", "机密"):
        assert not any(name in str(part) for part in shared)
        assert all(name in str(part) for part in full)
    assert escape(COLUMN) in full[0] and "salary" not in str(shared)
    assert "Its upload was harmful: it favoured wrong labels. It has no share." in shared[0]
    assert "0.800" in shared[0] and "40.0%" in shared[0]


def test_names_stay_text(root, capsys):
    report(root, full=True)
    page, _, rows = written(root, "contributions-full")
    for name in ("<script>", CLASSES[0], COLUMN):
        assert name not in page and escape(name) in page
    assert [row["site"] for row in rows] == ["<script>", "优质用户", "'=1+1", "[bold]x", "cheat"]
    assert not any(cell.startswith("=") for row in rows for cell in (*row, *row.values()))
    shown = capsys.readouterr().out
    assert all(name in shown for name in QUALITIES)


def test_overlapping_sites_are_in_name_order(root, capsys):
    report(root)
    page, document, _ = written(root)
    assert document["quality_groups"] == [["<script>", "优质用户"], ["=1+1"], ["[bold]x"]]
    assert page.index("&lt;script&gt;") < page.index("优质用户") and "not ranked" in page
    shown = capsys.readouterr().out
    assert shown.index("<script>") < shown.index("优质用户")


def test_a_budget_adds_up_and_names_the_site_without_a_count(root, capsys):
    report(root, budget="100000.01", as_json=True)
    page, document, rows = written(root)
    assert json.loads(capsys.readouterr().out) == document
    assert document["payout"]["held"] == {"[bold]x": "7500.00"}
    assert document["payout"]["paid"]["优质用户"] == "40000.01"
    assert sum(Decimal(row["paid"]) + Decimal(row["held"]) for row in rows) == Decimal("100000.01")
    assert "for an agreed sample count: [bold]x." in page and "not finished" not in page
    assert document["ledger_head"]["hash"] in page


@pytest.mark.parametrize("rule", ["audited", "basic", "none"])
@pytest.mark.parametrize("rounds", [0, 1, 2])
def test_an_unfinished_run_says_so_in_every_format(tmp_path, capsys, rule, rounds):
    root = write_run(tmp_path / "run", QUALITIES, rounds=rounds, rule=rule).root
    report(root, full=True, budget="10")
    page, document, rows = written(root, "contributions-full")
    assert f"not finished: {rounds} of 3" in page and "not finished" in capsys.readouterr().out
    assert not document["finished"] and rows[0]["run_finished"] == "no"
    assert document["payout"]["unearned"] == ("0.00" if rounds else "10.00")
    assert ("do not pay" in page) == (rule == "basic")


def test_the_runs_own_report_is_left_alone(root):
    (root / "report.json").write_text("the run's own")
    report(root, out=root)
    report(root, out=root, full=True)
    assert (root / "report.json").read_text() == "the run's own"
    with pytest.raises(InvalidInput, match="is a file"):
        report(root, out=root / "report.json")


def test_a_folder_without_a_run_is_named_and_left_empty(tmp_path):
    with pytest.raises(InvalidInput, match="holds no federation"):
        report(tmp_path)
    assert not list(tmp_path.iterdir())


def test_many_sites_and_classes_give_a_page_of_bounded_size(tmp_path):
    sites, classes = {f"s{n}": 0.5 for n in range(150)}, [f"c{n}" for n in range(120)]
    report(write_run(tmp_path / "run", sites, classes=classes).root, full=True, as_json=True)
    assert (tmp_path / "run/reports/contributions-full.html").stat().st_size < 900_000
