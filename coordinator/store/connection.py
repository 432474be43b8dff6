"""The SQLite file of a run store: its tables, its format, and what its errors mean."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from coordinator.store.migration import LEDGER_HEAD, SUMMARIES, from_format_1
from fedcore.errors import DiskFull, FedmeritError, InvalidInput
from fedcore.text import printable

FORMAT = 2
TABLES = f"""
BEGIN;
CREATE TABLE origin (record TEXT NOT NULL);
CREATE TABLE preview (only INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE ledger (number INTEGER PRIMARY KEY, kind TEXT NOT NULL, line TEXT NOT NULL);
CREATE INDEX ledger_by_kind ON ledger (kind);
{LEDGER_HEAD};
{SUMMARIES};
CREATE TABLE members (name TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE rounds (number INTEGER PRIMARY KEY, phase TEXT NOT NULL, record TEXT NOT NULL);
CREATE TABLE deliveries (
    round INTEGER, kind TEXT, site TEXT, record TEXT NOT NULL, PRIMARY KEY (round, kind, site)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# SQLITE_ERROR is what a missing table gives.
DAMAGE = {
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_ERROR,
}
NO_SPACE = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE}


class Connection:
    """One for all threads, since older SQLite versions can corrupt a WAL with several writers."""

    def __init__(self, path: Path, *, as_snapshot: bool = False) -> None:
        self.path, self.lock = path, threading.RLock()
        with self._damage_reported():
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._open_snapshot() if as_snapshot else self._open_for_writing()

    def close(self) -> None:
        with self.lock:
            self._database.close()

    def query(self, statement: str, *values: object) -> list[Any]:
        with self.lock, self._damage_reported():
            return self._database.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.lock, self._damage_reported(), self._database:
            yield

    def damaged(self, cause: str) -> FedmeritError:
        """Not InvalidInput, which a site would take for a fault in its own request."""
        return FedmeritError(
            f"{self.path} is damaged or cannot be opened ({printable(cause)}). "
            "Restore it from a backup, or start again in a new folder."
        )

    def _open_for_writing(self) -> None:
        version = self._version()
        self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        if not version:
            self._database.executescript(TABLES)
        elif version < FORMAT:
            self._migrate()

    def _open_snapshot(self) -> None:
        """Reading leaves the file as it is, so an older format is migrated in a temporary copy."""
        if (version := self._version()) < FORMAT:
            with closing(self._database) as stored:
                self._database = sqlite3.connect("", check_same_thread=False)
                stored.backup(self._database)
            self._migrate() if version else self._database.executescript(TABLES)
        self.query("PRAGMA query_only = ON")
        self.query("BEGIN")

    def _version(self) -> int:
        version: int = self.query("PRAGMA user_version")[0][0]
        if version > FORMAT:
            raise InvalidInput(f"{self.path} has format {version}, from a newer fedmerit. Upgrade.")
        return version

    def _migrate(self) -> None:
        with self.transaction():
            self.query("BEGIN")
            try:
                from_format_1(self._database)
            except (ValueError, LookupError, TypeError) as error:
                raise self.damaged("a record is not valid") from error
            self.query(f"PRAGMA user_version = {FORMAT}")

    @contextmanager
    def _damage_reported(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0)
            if code in NO_SPACE:
                raise DiskFull from error
            if code & 0xFF in DAMAGE or "decode" in str(error):
                raise self.damaged(str(error)[:60]) from error
            raise
