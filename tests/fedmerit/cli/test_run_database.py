"""A database that has lost the run is refused, and a sound one opens in a read-only folder."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from coordinator.core import Coordinator
from coordinator.store.run_store import RunStore
from fedcore.errors import FedmeritError
from fedcore.system.run_folder import RunFolder
from fedmerit.cli.commands.centre.report import report
from fedmerit.cli.commands.centre.sites import agree
from fedmerit.cli.commands.centre.statements import statements
from fedmerit.cli.commands.centre.status import status
from tests.integration import kit

ARCHIVE = Path(__file__).parents[2] / "fixtures/format-1.tar.gz"
# Root ignores permissions unless it gives that power up.
UNPRIVILEGED = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override"]
COMMANDS = """
import sys
from fedcore.errors import FedmeritError
from fedmerit.cli.app import app
for line in sys.argv[1:]:
    try:
        app(line.split(), standalone_mode=False)
    except (FedmeritError, OSError) as error:
        print("Error:", error)
"""


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    return RunFolder(tmp_path / "fed")


def contents(folder):
    """Without the side files that SQLite and the locks leave."""
    files = (path for path in folder.root.rglob("*") if path.is_file())
    passing = (".lock", "-shm", "-wal")
    return {path: path.read_bytes() for path in files if not path.name.endswith(passing)}


def assert_refused(folder, words):
    before = contents(folder)
    for command in (lambda path: report(path, budget="100"), statements, status):
        with pytest.raises(FedmeritError, match=words):
            command(folder.root)
    with pytest.raises(FedmeritError, match=words):
        Coordinator(folder)
    assert contents(folder) == before


@pytest.mark.parametrize("is_migrated", [False, True])
@pytest.mark.parametrize("kept", [None, 0, 1, 100, 4096, 20_000])
def test_a_missing_empty_or_cut_database_overwrites_nothing(folder, is_migrated, kept):
    if is_migrated:
        status(folder.root)
    report(folder.root, budget="100")
    folder.database.unlink() if kept is None else os.truncate(folder.database, kept)
    assert_refused(folder, r"run\.db is damaged")


def test_an_older_database_is_refused_until_the_operator_accepts_it(folder):
    older = folder.database.read_bytes()
    agree(folder.root, "north", 50)
    report(folder.root, budget="100")
    folder.database.write_bytes(older)
    assert_refused(folder, r"out of date.*delete .*run\.head")
    folder.head_file.unlink()
    agree(folder.root, "north", 60)


def as_stored(folder):
    return None


def migrated(folder):
    RunStore(folder.database).close()


def killed(folder, endings=("", "-wal", "-shm")):
    """The last change is only in the write-ahead log."""
    with closing(RunStore(folder.database)) as store:
        store.update_member("north", "given an agreed count", {"agreed_samples": 50})
        files = [Path(f"{folder.database}{ending}") for ending in endings]
        left = {file: file.read_bytes() for file in files}
    for file, content in left.items():
        file.write_bytes(content)
    return 50


def killed_and_copied(folder):
    return killed(folder, ("", "-wal"))


def test_a_database_without_its_log_is_refused(folder):
    migrated(folder)
    killed(folder, [""])
    assert_refused(folder, "with its run.db-wal")


@pytest.mark.parametrize("state", [as_stored, migrated, killed, killed_and_copied])
def test_a_read_only_folder_opens(folder, tmp_path, state):
    with closing(sqlite3.connect(folder.database)) as database:
        ((north,),) = database.execute("SELECT record FROM members WHERE name = 'north'")
    agreed = state(folder) or json.loads(north)["agreed_samples"]
    before = contents(folder)
    subprocess.run(["chmod", "-R", "a-w", folder.root], check=True)
    lines = ["report fed --out=out", "statements fed --out=out", "status fed", "sites list fed"]
    lines += ["sites exclude fed north", "statements fed"]
    command = [*UNPRIVILEGED, kit.FEDMERIT[0], "-c", COMMANDS, *lines]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    subprocess.run(["chmod", "-R", "u+w", folder.root], check=True)
    assert done.returncode == 0, done.stderr
    errors = [line for line in done.stdout.splitlines() if line.startswith("Error:")]
    assert errors == [
        "Error: fed is read-only, so nothing in it can change.",
        "Error: fed is read-only. Name a folder for the statements with --out.",
    ]
    assert "The coordinator is not running" in done.stdout
    written = json.loads((tmp_path / "out/contributions.json").read_text())
    assert (len(written["rounds"]), written["sites"][0]["samples_agreed"]) == (2, agreed)
    assert (tmp_path / "out/north.statement.json").exists()
    assert contents(folder) == before
