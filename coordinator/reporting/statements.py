"""Signs what the run store says: heads, statements and the ledger as a file."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

from coordinator.reporting.report import read_report, with_class_results
from coordinator.store.run_store import RunStore
from fedcore.errors import OutOfTurn
from fedcore.ledger.statement import STATEMENT_INDENT, Statement, Totals
from fedcore.messages.reports import Report, SiteReport
from fedcore.security.authority import Authority
from fedcore.security.signatures import SignedHead, signed_file
from fedcore.settings import Settings


class _Results(NamedTuple):
    report: Report
    sites: dict[str, SiteReport]
    totals: Totals | None


class Statements:
    def __init__(
        self, store: RunStore, settings: Settings, classes: int, authority: Authority
    ) -> None:
        self._store, self._settings, self._classes = store, settings, classes
        self._authority = authority
        self._lock = threading.Lock()
        self._head: SignedHead | None = None
        self._results: _Results | None = None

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
        results = self._current()
        if not results.totals:
            raise OutOfTurn("There is no statement until the run has begun.")
        content = Statement(site=results.sites[site], run=results.totals).model_dump(mode="json")
        return signed_file("statement", content, self._authority, STATEMENT_INDENT)

    def ledger_file(self) -> Iterator[bytes]:
        """The last line is a seal, without which entries could be dropped from the end."""
        self._current()  # a damaged chain must not be sealed
        head = self._store.ledger_head()
        if not head:
            raise OutOfTurn("There is no ledger until the run has begun.")
        for line in self._store.ledger_lines(head):
            yield line + b"\n"
        yield signed_file("ledger", head.model_dump(), self._authority, None)

    def _current(self) -> _Results:
        """Worked out once for each state of the ledger, however often sites ask."""
        with self._lock:
            results = self._results
            if not (
                results and results.totals and results.totals.head == self._store.ledger_head()
            ):
                with self._store.frozen() as store:
                    self._results = results = _read(store, self._settings, self._classes)
            return results


def _read(store: RunStore, settings: Settings, classes: int) -> _Results:
    ledger, report = read_report(store, settings, classes)
    report, head = with_class_results(report, store, settings), store.ledger_head()
    sites = {site.name: site for site in report.sites}
    return _Results(
        report, sites, Totals.of(ledger, report.sites, report.model.sha256, head) if head else None
    )
