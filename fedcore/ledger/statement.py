"""A site's statement: its own line of the report, and the totals that its share rests on."""

from fedcore.messages.reports import SiteReport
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
    head: Head


class Statement(Record):
    site: SiteReport
    run: Totals
