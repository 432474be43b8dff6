"""A reader can check every amount, and sees why any is held."""

import html
import re
from contextlib import closing

import pytest
from pytest import approx

from coordinator.reporting.overview import read_overview
from coordinator.store.records import Round
from coordinator.store.run_store import RunStore
from fedcore.moments.worth import WHAT_IS_SENT
from fedcore.rules import RULES
from fedmerit.cli.commands.centre.report import report
from fedmerit.cli.results import show_report
from tests.coordinator.rounds_on_paper import played
from tests.coordinator.run_on_paper import EVIDENCE, write_held_run, write_run
from tests.fedmerit.test_report import written


def words(page, opening):
    """The text of the section or article with this id."""
    part = re.search(f'<(section|article) id="{opening}">(.*?)</\\1>', page, re.DOTALL)[2]
    cells = re.sub("</t[dh]>", " ", part)
    return " ".join(html.unescape(re.sub("<[^>]*>", "", cells)).split())


@pytest.fixture
def folder(tmp_path):
    return write_held_run(tmp_path / "run")


@pytest.mark.parametrize("budget", ["1", "100000", "987654321.09"])
def test_every_amount_follows_from_the_figures_beside_it(tmp_path, budget):
    qualities = {"a": 0.123456789, "b": 2 / 3, "c": 0.71}
    folder = write_run(tmp_path / "run", qualities, unagreed=["c"])
    report(folder.root, budget=budget)
    page, document, rows = written(folder.root)
    amounts = document["payout"]["paid"] | document["payout"]["held"]
    for site in qualities:
        pattern = r"budget of (\S+) × (\S+) points ÷ (\S+) points in all = (\S+)\."
        shown = re.search(pattern, words(page, f"site-{site}")).groups()
        whole, points, total, amount = (float(one.replace(",", "")) for one in shown)
        assert abs(whole * points / total - amount) < 0.011 and amount == float(amounts[site])
    for row in rows:
        for side in ("paid", "held"):
            due = float(row["budget"]) * float(row[f"{side}_points"]) / float(row["total_points"])
            assert abs(due - float(row[side])) < 0.01


def test_a_payment_under_its_share_is_explained_by_the_points_that_are_held(folder, capsys):
    report(folder.root, budget="80000")
    page = written(folder.root)[0]
    paid = words(page, "site-p2")
    assert "150.0 of the 550.0 points" in paid and "which is 27.3%" in paid
    assert "80,000.00 × 150.0 points ÷ 800.0 points in all = 15,000.00" in paid
    assert "The shares are of only 550.0 points. The budget must also cover the held" in paid
    table = words(page, "payments")
    assert "changed paid 100.0 12.5% 10,000.00 changed held for an audit 100.0" in table
    assert "claimant held for an agreed sample count 150.0 18.8% 15,000.00" in table
    assert "All 800.0 100.0% 80,000.00" in table
    assert re.search(r"p2 +paid +150.0 +15,000.00", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("split", "summary", "line"),
    [
        ("worth", "follow effective samples", "× Effective samples = Points 1 to 3 3 60.00 180.0"),
        (
            "marginal",
            "follow marginal value",
            "× Marginal value, in samples = Points 1 to 3 3 90.00 270.0",
        ),
    ],
)
def test_effective_samples_and_marginal_value_are_shown(tmp_path, capsys, split, summary, line):
    folder = write_run(tmp_path / "run", {"a": 0.6, "b": 0.2}, split=split)
    report(folder.root)
    page, _, rows = written(folder.root)
    assert summary in words(page, "shares") and "a 75.0% 60 75.0% 0.60" in words(page, "shares")
    assert WHAT_IS_SENT in words(page, "workings")
    own = words(page, "site-a")
    assert "worth 60 effective samples" in own and "marginal value is 75.0%" in own and line in own
    assert (float(rows[0]["samples_effective"]), float(rows[0]["marginal"])) == approx((60, 0.75))
    shown = [capsys.readouterr().out]
    show_report(read_overview(folder, full=False).report, folder)
    for text in (*shown, capsys.readouterr().out):
        assert summary in text and re.search(r"a +active +(100 +)?60 +75.0%", text)


def test_held_pay_comes_with_its_evidence_and_what_can_be_done(folder, capsys):
    report(folder.root, budget="100")
    page, document, rows = written(folder.root)
    causes = {"doubted": ["operator"], "changed": ["audit"], "claimant": ["count"]}
    assert document["held_for"] == causes
    assert {row["site"]: row["held_for"].split() for row in rows if row["held_for"]} == causes
    for text in (words(page, "holds"), capsys.readouterr().out):
        assert EVIDENCE in text and "running join with that data" in text
        assert all(f"fedmerit sites {verb} DIR" in text for verb in ("release", "forfeit", "agree"))
    assert "doubted" not in words(page, "exclusions")
    assert "has forfeited" not in words(page, "site-doubted") + words(page, "site-changed")
    assert "It has forfeited the pay for 1 round." in words(page, "site-cheat")
    (folder.tls / "operator").rmdir()  # now a simulation, on which no command acts
    show_report(read_overview(folder, full=False).report, folder)
    shown = capsys.readouterr().out
    assert "Held for the operator's decision: doubted." in shown and "fedmerit sites" not in shown


def test_before_the_first_audit_no_count_is_blamed_for_the_hold(tmp_path):
    folder = write_run(tmp_path / "run", {"a": 0.5, "b": 0.5}, rounds=1)
    report(folder.root, budget="100")
    page, document, _ = written(folder.root)
    assert document["held_for"] == {"a": ["first_audit"], "b": ["first_audit"]}
    assert "a held for the first audit 50.0 50.0% 50.00" in words(page, "payments")
    assert "agreed sample count" not in page


def test_under_the_first_version_of_pay_a_capped_claim_explains_a_payment(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(RULES["audited"].payments, 2)
        folder = write_run(tmp_path / "run", {"a": 0.5, "big": 0.5}, rounds=2, unagreed=["big"])
    capped = {"claimed": 2000, "credited": 250, "was_agreed": False}
    with closing(RunStore(folder.database)) as store:
        record = Round(number=3, phase="finished", start_model="", counts={})
        store.commit_round(record, played(3, {"a": 100, "big": 100}, big=capped))
        store.update_member("a", "given an agreed count", {"agreed_samples": 10})
    report(folder.root, budget="125000")
    page, document, _ = written(folder.root)
    assert "Shares follow quality × samples × rounds" in page and "Effective" not in page
    assert "An audit gives the merit of the rounds since the one before" in page
    assert "The agreed count of a was lowered later" in document["cautions"][0]
    paid = words(page, "site-a")
    assert "which is 40.0%" in paid and "150.0 points ÷ 1,250.0 points in all = 15,000.00" in paid
    assert "only 375.0 points. The budget must also cover whole claims" in paid
    assert "1 2,000 0.500000 1,000.0 Points as claimed 1,100.0" in words(page, "site-big")


def test_sites_are_in_natural_order_with_their_whole_names(tmp_path, capsys):
    names = [f"{'x' * 30}{n}{'x' * 30}" for n in (2, 10)]
    folder = write_held_run(tmp_path / "run", ["P10", "p2", *names])
    report(folder.root, budget="100")
    page, document, rows = written(folder.root)
    listings = [words(page, part) for part in ("shares", "payments", "over-time")]
    listings += [str(document["sites"]), str(rows), capsys.readouterr().out]
    for listing in listings:
        places = [listing.index(name) for name in ("p2", "P10", *names)]
        assert places == sorted(places)
