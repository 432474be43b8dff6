"""A site's statement: its own line of the report, and the totals that its share rests on."""

from collections.abc import Sequence
from typing import Self

from fedcore.ledger.state import LedgerState
from fedcore.messages.reports import SiteReport
from fedcore.payment.shares import points_of, total_points
from fedcore.record import Record
from fedcore.security.signatures import Head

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
    # Those of all sites that wait for an audit or the operator. A budget is split over both.
    held_points: float = 0.0
    head: Head

    @classmethod
    def of(
        cls, ledger: LedgerState, sites: Sequence[SiteReport], model_sha256: str, head: Head
    ) -> Self:
        assert ledger.rules
        return cls(
            rule=ledger.rules.rule,
            payment=ledger.rules.payment,
            rounds=ledger.rounds,
            model_sha256=model_sha256,
            sites=len(sites),
            points=total_points(site.earnings for site in sites),
            held_points=points_of(line for site in sites for line in site.held),
            head=head,
        )


class Statement(Record):
    site: SiteReport
    run: Totals
