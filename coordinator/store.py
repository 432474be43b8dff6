"""The run's state in SQLite. What a method has written survives a power cut."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from coordinator.records import Delivery, Member, Origin, Round
from fedcore.errors import FedmeritError, InvalidInput
from fedcore.folder import AnyRecord
from fedcore.preview import ExamPreview
from fedcore.tasks import TaskId
from fedcore.text import printable

FORMAT = 1
TABLES = f"""
BEGIN;
CREATE TABLE origin (record TEXT NOT NULL);
CREATE TABLE preview (only INTEGER PRIMARY KEY, record TEXT NOT NULL);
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


class RunStore:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.RLock()
        with self._damage_reported():
            # One connection, since older SQLite versions can corrupt a WAL with several writers.
            self._database = sqlite3.connect(path, check_same_thread=False)
            ((version,),) = self._query("PRAGMA user_version")
            if version > FORMAT:
                raise InvalidInput(f"{path} has format {version}, from a newer fedmerit. Upgrade.")
            self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if not version:
                self._database.executescript(TABLES)

    @classmethod
    @contextmanager
    def snapshot(cls, path: Path) -> Iterator["RunStore"]:
        """For reading a run as it stands at one moment, also while a coordinator writes to it."""
        if not path.is_file():
            raise InvalidInput(f"{path.parent} holds no run: {path.name} is missing.")
        with closing(cls(path)) as store:
            store._query("PRAGMA query_only = ON")
            store._query("BEGIN")
            yield store

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def origin(self) -> Origin | None:
        rows = self._query("SELECT record FROM origin")
        return self._parse(Origin, rows[0][0]) if rows else None

    def save_origin(self, origin: Origin) -> None:
        with self._transaction() as database:
            database.execute("INSERT INTO origin VALUES (?)", [origin.model_dump_json()])

    def preview(self) -> ExamPreview:
        """Of the latest exam."""
        rows = self._query("SELECT record FROM preview")
        return self._parse(ExamPreview, rows[0][0]) if rows else ExamPreview()

    def save_preview(self, preview: ExamPreview) -> None:
        with self._transaction() as database:
            database.execute("REPLACE INTO preview VALUES (1, ?)", [preview.model_dump_json()])

    def members(self) -> dict[str, Member]:
        rows = self._query("SELECT name, record FROM members ORDER BY name")
        return {name: self._parse(Member, record) for name, record in rows}

    def names(self) -> list[str]:
        return [name for (name,) in self._query("SELECT name FROM members ORDER BY name")]

    def member(self, name: str) -> Member | None:
        rows = self._query("SELECT record FROM members WHERE name = ?", name)
        return self._parse(Member, rows[0][0]) if rows else None

    def update_members(self, changes: dict[str, dict[str, Any]]) -> None:
        """Set fields of members, adding those that are new."""
        with self._transaction():
            self._update_members(changes)

    def latest_round(self) -> Round | None:
        rows = self._query("SELECT record FROM rounds ORDER BY number DESC LIMIT 1")
        return self._parse(Round, rows[0][0]) if rows else None

    def committed_rounds(self, after: int = 0) -> Iterator[Round]:
        """One in memory at a time."""
        query = "SELECT record FROM rounds WHERE number = ? AND phase = 'finished'"
        while rows := self._query(query, after := after + 1):
            yield self._parse(Round, rows[0][0])

    def save_round(self, record: Round) -> None:
        """A finished round and its exclusions are written together or not at all."""
        with self._transaction() as database:
            row = (record.number, record.phase, record.model_dump_json())
            database.execute("REPLACE INTO rounds VALUES (?, ?, ?)", row)
            if record.phase == "finished":
                database.execute("DELETE FROM deliveries WHERE round < ?", [record.number])
                for site, exclusion in record.exclusions.items():
                    # A site that was revoked meanwhile must not get its key back by reinstatement.
                    member = self.member(site)
                    status = "revoked" if member and member.status == "revoked" else "excluded"
                    self._update_members(
                        {site: {"status": status, "reason": exclusion.reason, "forfeited": True}}
                    )

    def deliveries(self, task: TaskId) -> dict[str, Delivery]:
        query = "SELECT site, record FROM deliveries WHERE round = ? AND kind = ? ORDER BY site"
        rows = self._query(query, task.round, task.kind)
        return {site: self._parse(Delivery, record) for site, record in rows}

    def save_delivery(self, site: str, task: TaskId, delivery: Delivery) -> None:
        with self._transaction() as database:
            row = (task.round, task.kind, site, delivery.model_dump_json())
            database.execute("INSERT INTO deliveries VALUES (?, ?, ?, ?)", row)

    def discard_delivery(self, site: str, task: TaskId) -> None:
        with self._transaction() as database:
            query = "DELETE FROM deliveries WHERE round = ? AND kind = ? AND site = ?"
            database.execute(query, (task.round, task.kind, site))

    def _update_members(self, changes: dict[str, dict[str, Any]]) -> None:
        for name, fields in changes.items():
            member = (self.member(name) or Member(name=name)).model_copy(update=fields)
            row = (name, member.model_dump_json())
            self._database.execute("REPLACE INTO members VALUES (?, ?)", row)

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._lock, self._damage_reported():
            return self._database.execute(statement, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._damage_reported(), self._database:
            yield self._database

    def _parse(self, kind: type[AnyRecord], record: str) -> AnyRecord:
        try:
            return kind.model_validate_json(record)
        except ValidationError as error:
            raise self._damaged("a record is not valid") from error

    @contextmanager
    def _damage_reported(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in DAMAGE or "decode" in str(error):
                raise self._damaged(str(error)[:60]) from error
            raise

    def _damaged(self, cause: str) -> FedmeritError:
        """Not InvalidInput, which a site would take for a fault in its own request."""
        return FedmeritError(
            f"{self._path} is damaged or cannot be opened ({printable(cause)}). "
            "Restore it from a backup, or start again in a new folder."
        )
