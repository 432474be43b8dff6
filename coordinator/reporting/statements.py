"""Signs what the run store says: heads, statements and the ledger as a file."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

from coordinator import ledger
from coordinator.contributions import total_points
from coordinator.reporting.report import build_report
from coordinator.store import RunStore
from fedcore.errors import OutOfTurn
from fedcore.messages.reports import Report, SiteReport
from fedcore.record import Record
from fedcore.security.authority import Authority
from fedcore.security.signatures import Head, SignedHead, signed_file
from fedcore.settings import Settings
from fedcore.system.run_folder import RunFolder

STATEMENT_INDENT = 1


class Totals(Record):
    """All that a statement says of the other sites."""

    rule: str
    payment: str
    rounds: int
    # Empty until the run is over.
    model_sha256: str
    sites: int
    points: float
    head: Head


class Statement(Record):
    site: SiteReport
    run: Totals


class _Books(NamedTuple):
    report: Report
    sites: dict[str, SiteReport]
    totals: Totals | None


class Statements:
    def __init__(self, folder: RunFolder, store: RunStore, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._authority = Authority(folder.authority)
        self._lock = threading.Lock()
        self._head: SignedHead | None = None
        self._books: _Books | None = None

    def head(self) -> SignedHead | None:
        head, signed = self._store.ledger_head(), self._head
        if head and not (signed and signed.entries == head.entries):
            self._head = signed = SignedHead.of(head, self._authority)
        return signed

    def report(self) -> Report:
        return self._current().report

    def site_report(self, site: str) -> SiteReport:
        return self._current().sites[site]

    def statement(self, site: str) -> bytes:
        books = self._current()
        if not books.totals:
            raise OutOfTurn("There is no statement until the run has begun.")
        content = Statement(site=books.sites[site], run=books.totals).model_dump(mode="json")
        return signed_file("statement", content, self._authority, STATEMENT_INDENT)

    def ledger_file(self) -> Iterator[bytes]:
        """The last line is a seal, without which entries could be dropped from the end."""
        head = self._store.ledger_head()
        if not head:
            raise OutOfTurn("There is no ledger until the run has begun.")
        for _, line in zip(range(head.entries), self._store.ledger_lines(), strict=False):
            yield line + b"\n"
        yield signed_file("ledger", head.model_dump(), self._authority, None)

    def _current(self) -> _Books:
        """Worked out once for each state of the ledger, however often sites ask."""
        with self._lock:
            books = self._books
            if not (books and books.totals and books.totals.head == self._store.ledger_head()):
                with self._store.frozen() as store:
                    self._books = books = _read_books(store, self._settings)
            return books


def _read_books(store: RunStore, settings: Settings) -> _Books:
    head, rules = store.ledger_head(), store.latest_event("rules")
    report = build_report(store, settings)
    sites = {site.name: site for site in report.sites}
    if not (head and isinstance(rules, ledger.Rules)):
        return _Books(report, sites, None)
    totals = Totals(
        rule=rules.rule,
        payment=rules.payment,
        rounds=len(report.rounds),
        model_sha256=report.model.sha256,
        sites=len(sites),
        points=total_points(site.earnings for site in report.sites),
        head=head,
    )
    return _Books(report, sites, totals)
