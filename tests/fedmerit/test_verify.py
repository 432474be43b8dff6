"""Statements and the ledger, through the commands."""

import json
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
import typer
from typer.testing import CliRunner

from coordinator.core import Coordinator
from coordinator.reporting.overview import read_overview
from fedcore.errors import FedmeritError
from fedcore.ledger import verify as verification
from fedcore.ledger.chain import Unverified
from fedcore.security.authority import Authority
from fedcore.security.signatures import line_hash, signed_file
from fedcore.system.run_folder import RunFolder
from fedmerit.cli.commands import verify
from fedmerit.cli.commands.centre import statements
from tests.coordinator import paper_run

app = typer.Typer()
app.command()(statements.statements)
app.command()(verify.verify)


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def finished(root, **scoring):
    folder = paper_run.new_run(root, **scoring)
    report = paper_run.play(folder)
    command("statements", root)
    return folder, report


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return finished(tmp_path_factory.mktemp("run"))[0]


@pytest.fixture
def files(run, tmp_path):
    shutil.copytree(run.root / "statements", tmp_path, dirs_exist_ok=True)
    return tmp_path / "north.statement.json", tmp_path / "ledger.jsonl"


@pytest.mark.parametrize("rule", ["audited", "basic", "none"])
def test_every_statement_and_the_ledger_give_the_reports_shares(tmp_path, rule):
    report = finished(tmp_path, rule=rule)[1]
    ledger = tmp_path / "statements/ledger.jsonl"
    replayed = json.loads(command("verify", ledger, "--json"))["contributions"]
    for site in report.sites:
        file = ledger.with_name(f"{site.name}.statement.json")
        facts = json.loads(command("verify", file, "--ledger", ledger, "--json"))
        assert facts["contribution"] == site.contribution == replayed.get(site.name, 0)


def test_a_statement_names_no_other_site_and_the_ledger_no_class_mix_or_seed(files):
    statement, ledger = (file.read_text() for file in files)
    assert not any(name in statement for name in ("south", "script", "idle"))
    assert json.loads(ledger.splitlines()[0])["event"]["kind"] == "rules"
    assert "excluded by the rules" in ledger
    assert "label_counts" not in ledger and '"classes"' not in ledger
    assert "random_seed" not in ledger


@pytest.mark.filterwarnings("ignore:Parsed a serial number")
def test_any_changed_byte_fails_a_statement(files):
    file, content = files[0], files[0].read_bytes()
    for place, byte in enumerate(content):
        for other in {byte ^ 1, byte ^ 32, ord("\t")} - {byte}:
            file.write_bytes(content[:place] + bytes([other]) + content[place + 1 :])
            with pytest.raises(FedmeritError):
                verification.read_statement(file)


def test_a_changed_removed_or_moved_entry_fails_the_ledger(files):
    statement, ledger = files
    lines = ledger.read_bytes().splitlines(keepends=True)
    for number, line in enumerate(lines):
        before, after = lines[:number], lines[number + 1 :]
        changed = line.replace(b'"time":"2', b'"time":"1').replace(b'"entries": ', b'"entries": 1')
        forgeries = [
            [*before, *after],
            [*before, changed, *after],
            [*before, line, line, *after],
            before,
        ]
        for forged in forgeries:
            ledger.write_bytes(b"".join(forged))
            for arguments in ([ledger], [statement, "--ledger", ledger]):
                with pytest.raises(FedmeritError):
                    command("verify", *arguments)


@pytest.mark.parametrize(
    ("lie", "words"),
    [
        (lambda s: s["site"].update(contribution=0.1), "as the share"),
        (lambda s: s["site"]["earnings"][0].update(merit=0.9), "points for rounds 1 to 2"),
        (
            lambda s: (s["run"].update(points=2000.0), s["site"].update(contribution=0.1)),
            "`points`",
        ),
        (
            lambda s: s["site"].update(held=s["site"]["earnings"], earnings=[], contribution=0.0),
            "other earnings",
        ),
        (lambda s: s["site"].update(samples_effective=7.0), "`samples_effective`"),
        (lambda s: s["site"].update(rounds_accepted=1), "`rounds_accepted`"),
        (lambda s: s["run"].update(held_points=9.0), "`held_points`"),
        (lambda s: s["run"].update(rounds=77), "`rounds`"),
        (lambda s: s["site"].update(quality=0.01), "`quality`"),
        (lambda s: s["site"]["earnings"][0].update(samples=50, merit=1.0), "other earnings"),
    ],
)
def test_a_signed_lie_fails_the_arithmetic(run, files, lie, words):
    file, ledger = files
    content = {key: json.loads(file.read_bytes())[key] for key in ("site", "run")}
    lie(content)
    file.write_bytes(signed_file("statement", content, Authority(run.authority), 1))
    with pytest.raises(Unverified, match=words):
        command("verify", file, "--ledger", ledger)


def test_an_operator_who_signs_a_new_history_is_seen_by_the_heads(tmp_path):
    folder = finished(tmp_path / "run")[0]
    coordinator = Coordinator(folder)
    coordinator.roster.agree("north", 90)
    (tmp_path / "heads.jsonl").write_text(coordinator.statements.head().model_dump_json() + "\n")
    arguments = ["verify", folder.root / "statements/ledger.jsonl", "--state", tmp_path]
    with pytest.raises(Unverified, match="old copy"):
        command(*arguments)
    command("statements", folder.root)
    assert "holds the 1 head" in command(*arguments)
    folder.head_file.unlink()
    with sqlite3.connect(folder.database) as database:
        database.execute("UPDATE ledger SET line = replace(line, 'samples\":90', 'samples\":9')")
        database.execute(
            "UPDATE members SET record = replace(record, 'samples\":90', 'samples\":9')"
        )
        ((line,),) = database.execute("SELECT line FROM ledger ORDER BY number DESC LIMIT 1")
        database.execute("UPDATE ledger_head SET hash = ?", [line_hash(line.encode())])
    command("statements", folder.root)
    with pytest.raises(Unverified, match="rewritten"):
        command(*arguments)


def test_another_federations_signature_is_refused(files, tmp_path):
    assert "not checked. Add --invite" in command("verify", files[0])
    (keys := tmp_path / "keys/1").mkdir(parents=True)
    (keys / "ca.crt").write_bytes(Authority.create(tmp_path / "other.pem").certificate)
    with pytest.raises(Unverified, match="your federation"):
        command("verify", files[0])


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE ledger SET line = replace(line, '\"credited\":100', '\"credited\":900')",
        "UPDATE ledger SET line = replace(line, '\"rounds\":4', '\"rounds\":5') WHERE kind = 'end'",
        "DELETE FROM ledger WHERE kind = 'end'",
        "DELETE FROM ledger_head",
        "UPDATE members SET record = replace(record, '\"forfeited\":true', '\"forfeited\":false')",
    ],
)
def test_a_changed_store_pays_and_signs_nothing(run, tmp_path, damage):
    folder = RunFolder(shutil.copytree(run.root, tmp_path / "copy"))
    with closing(sqlite3.connect(folder.database)) as database, database:
        assert database.execute(damage).rowcount
    with pytest.raises(FedmeritError, match="damaged"):
        read_overview(folder, Decimal(100), full=False)
    with pytest.raises(FedmeritError, match="damaged"):
        command("statements", folder.root)


def test_the_stores_own_records_move_no_payment(run, tmp_path):
    folder = RunFolder(shutil.copytree(run.root, tmp_path / "copy"))
    with closing(sqlite3.connect(folder.database)) as database, database:
        database.execute("UPDATE rounds SET record = replace(record, ':100,', ':900,')")
    ours, theirs = (read_overview(one, Decimal(100), full=True) for one in (run, folder))
    assert ours.payout == theirs.payout and ours.report.sites == theirs.report.sites
