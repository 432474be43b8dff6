"""The run's state in SQLite. What a method has written survives a power cut."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from coordinator import ledger
from coordinator.records import Delivery, Member, Origin, Round
from fedcore.errors import DiskFull, FedmeritError, InvalidInput
from fedcore.messages.preview import ExamPreview
from fedcore.messages.tasks import TaskId
from fedcore.security.signatures import Head, line_hash
from fedcore.system.run_folder import AnyRecord
from fedcore.text import printable

FORMAT = 1
TABLES = f"""
BEGIN;
CREATE TABLE origin (record TEXT NOT NULL);
CREATE TABLE preview (only INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE ledger (number INTEGER PRIMARY KEY, kind TEXT NOT NULL, line TEXT NOT NULL);
CREATE INDEX ledger_by_kind ON ledger (kind);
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


class RunStore:
    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._is_snapshot = path, threading.RLock(), False
        self._known: dict[str, Member] = {}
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
            store._is_snapshot = True
            yield store

    def frozen(self) -> AbstractContextManager["RunStore"]:
        """A snapshot, which holds up no writer however long it is read."""
        return nullcontext(self) if self._is_snapshot else self.snapshot(self._path)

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
        """Asked for every chunk of every transfer, so it must not wait for another's commit."""
        if member := self._known.get(name):
            return member
        with self._lock:
            if rows := self._query("SELECT record FROM members WHERE name = ?", name):
                self._known[name] = self._parse(Member, rows[0][0])
            return self._known.get(name)

    def update_member(self, name: str, deed: str, changes: dict[str, Any]) -> Member:
        """Set fields of a member, or add one. The ledger is told of a change in its standing."""
        with self._transaction():
            return self._update_member(name, deed, changes)

    def update_members(self, deed: str, changes: dict[str, dict[str, Any]]) -> None:
        with self._transaction():
            for name, fields in changes.items():
                self._update_member(name, deed, fields)

    def latest_round(self) -> Round | None:
        rows = self._query("SELECT record FROM rounds ORDER BY number DESC LIMIT 1")
        return self._parse(Round, rows[0][0]) if rows else None

    def committed_rounds(self, after: int = 0) -> Iterator[Round]:
        """One in memory at a time."""
        query = "SELECT record FROM rounds WHERE number = ? AND phase = 'finished'"
        while rows := self._query(query, after := after + 1):
            yield self._parse(Round, rows[0][0])

    def save_round(self, record: Round) -> None:
        """A finished round, its ledger entry and its exclusions are written all or not at all."""
        with self._transaction() as database:
            row = (record.number, record.phase, record.model_dump_json())
            database.execute("REPLACE INTO rounds VALUES (?, ?, ?)", row)
            if record.phase == "finished":
                database.execute("DELETE FROM deliveries WHERE round < ?", [record.number])
                self._append(ledger.played(record))
                for site, exclusion in record.exclusions.items():
                    # A site that was revoked meanwhile must not get its key back by reinstatement.
                    member = self.member(site)
                    status = "revoked" if member and member.status == "revoked" else "excluded"
                    changes = {"status": status, "reason": exclusion.reason, "forfeited": True}
                    self._update_member(site, "excluded by the rules", changes)

    def deliveries(self, task: TaskId) -> dict[str, Delivery]:
        query = "SELECT site, record FROM deliveries WHERE round = ? AND kind = ? ORDER BY site"
        rows = self._query(query, task.round, task.kind)
        return {site: self._parse(Delivery, record) for site, record in rows}

    def delivery(self, site: str, task: TaskId) -> Delivery | None:
        query = "SELECT record FROM deliveries WHERE round = ? AND kind = ? AND site = ?"
        rows = self._query(query, task.round, task.kind, site)
        return self._parse(Delivery, rows[0][0]) if rows else None

    def save_deliveries(self, task: TaskId, deliveries: dict[str, Delivery]) -> None:
        with self._transaction() as database:
            for site, delivery in deliveries.items():
                row = (task.round, task.kind, site, delivery.model_dump_json())
                database.execute("INSERT INTO deliveries VALUES (?, ?, ?, ?)", row)

    def discard_delivery(self, site: str, task: TaskId) -> None:
        with self._transaction() as database:
            query = "DELETE FROM deliveries WHERE round = ? AND kind = ? AND site = ?"
            database.execute(query, (task.round, task.kind, site))

    def ledger_head(self) -> Head | None:
        """None until the run begins."""
        rows = self._query("SELECT number, line FROM ledger ORDER BY number DESC LIMIT 1")
        return Head(entries=rows[0][0], hash=line_hash(rows[0][1].encode())) if rows else None

    def ledger_lines(self) -> Iterator[bytes]:
        number = 0
        while rows := self._query("SELECT line FROM ledger WHERE number = ?", number := number + 1):
            yield rows[0][0].encode()

    def latest_event(self, kind: str) -> ledger.Event | None:
        query = "SELECT line FROM ledger WHERE kind = ? ORDER BY number DESC LIMIT 1"
        rows = self._query(query, kind)
        return self._parse(ledger.Entry, rows[0][0]).event if rows else None

    def declare(self, event: ledger.Rules | ledger.Ended) -> None:
        """Enter it in the ledger, unless a restart only repeats it."""
        with self._transaction():
            is_first = not self.ledger_head()
            if event != self.latest_event(event.kind):
                self._append(event)
            for member in self.members().values() if is_first else ():
                self._append(ledger.standing(member, "a member as the run began"))

    def _update_member(self, name: str, deed: str, changes: dict[str, Any]) -> Member:
        before = self.member(name)
        member = (before or Member(name=name)).model_copy(update=changes)
        if member != before:
            row = (name, member.model_dump_json())
            self._database.execute("REPLACE INTO members VALUES (?, ?)", row)
            self._known.pop(name, None)
        event = ledger.standing(member, deed)
        if (not before or event != ledger.standing(before, deed)) and self.ledger_head():
            self._append(event)
        return member

    def _append(self, event: ledger.Event) -> None:
        entry = ledger.entry_after(self.ledger_head(), event)
        row = (entry.number, event.kind, entry.model_dump_json(exclude_defaults=True))
        self._database.execute("INSERT INTO ledger VALUES (?, ?, ?)", row)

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
            code = getattr(error, "sqlite_errorcode", 0)
            if code in NO_SPACE:
                raise DiskFull from error
            if code & 0xFF in DAMAGE or "decode" in str(error):
                raise self._damaged(str(error)[:60]) from error
            raise

    def _damaged(self, cause: str) -> FedmeritError:
        """Not InvalidInput, which a site would take for a fault in its own request."""
        return FedmeritError(
            f"{self._path} is damaged or cannot be opened ({printable(cause)}). "
            "Restore it from a backup, or start again in a new folder."
        )
