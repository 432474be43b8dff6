"""Which audit sets the pay of a round, under version 2 of pay."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fedcore.ledger.entries import Score, Site
from fedcore.ledger.state import Span, scores_in_force


class Audit(NamedTuple):
    round: int
    score: Score


class PayingAudits:
    def __init__(self, spans: Sequence[Span]) -> None:
        self.has_begun = any(span.scoring for span in spans)
        self._passed: dict[str, list[Audit]] = defaultdict(list)
        # These three are by site and data.
        self._scheduled: dict[tuple[str, str], list[Audit]] = defaultdict(list)
        self._latest: dict[tuple[str, str], Audit] = {}
        self._missed_in: dict[tuple[str, str], int] = {}
        in_force: dict[str, Score] = {}
        latest_data: dict[str, str] = {}
        for span in spans:
            latest_data |= {work.site: work.data for work in span.work}
            if not (scoring := span.scoring):
                continue
            in_force = scores_in_force(in_force, scoring)
            for site in scoring.scores:
                self._add(site, Audit(span.last, in_force[site]), scoring.scheduled)
            if scoring.scheduled:  # a site that has left is not asked, and misses it all the same
                for site in latest_data.keys() - scoring.scores.keys():
                    self._missed_in[site, latest_data[site]] = span.last
                latest_data = {}

    def of(self, site: Site, data: str, number: int) -> Audit | None:
        """For round `number`, in which the site trained on `data`."""
        key = site.name, data
        if key in self._latest:
            return _next(self._scheduled[key], number) or self._latest[key]
        # Otherwise a site could miss the audit of poor data, and come back with better.
        if self._missed_in.get(key, 0) >= site.answerable_from or not self._passed[site.name]:
            return None
        return _next(self._passed[site.name], number) or self._passed[site.name][-1]

    def _add(self, site: str, audit: Audit, is_scheduled: bool) -> None:
        key = site, audit.score.data
        if audit.score.fault != "none":
            self._missed_in[key] = audit.round
        # An audit that came with no summary of the data cannot say what it is worth.
        elif audit.score.effective is not None:
            self._passed[site].append(audit)
            self._latest[key] = audit
            if is_scheduled:
                self._scheduled[key].append(audit)


def _next(audits: Sequence[Audit], number: int) -> Audit | None:
    at = bisect_left(audits, number, key=lambda audit: audit.round)
    return audits[at] if at < len(audits) else None
