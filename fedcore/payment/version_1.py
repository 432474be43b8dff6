"""Version 1 of pay by rounds. Signed statements rest on it, so its results must never change."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fedcore.ledger.entries import Score, Scoring, Site, Upload
from fedcore.ledger.state import LedgerState, Span, Work, scores_in_force
from fedcore.messages.reports import Earning
from fedcore.payment.shares import Earnings, copies_of, copy_group, merits_of


def credited(work: Work | Upload, site: Site) -> int:
    """A count that was agreed later also settles the rounds that had none."""
    if work.was_agreed or site.agreed_samples is None:
        return work.credited
    return min(work.counted, site.agreed_samples)


def shown_score(ledger: LedgerState, site: str) -> Score:
    return ledger.scores.get(site, Score())


def earnings(spans: Sequence[Span], sites: Mapping[str, Site], split: str) -> Earnings:
    """A scheduled audit applies to the rounds since the one before, and the last also after it."""
    account = _Account(sites)
    for span in spans:
        account.waiting.append(span)
        if not (scoring := span.scoring):
            continue
        earlier = account.prices()
        if account.scores is not None:
            account.settle({site: earlier[site] for site in scoring.shut_out if site in sites})
        account.take_scores(scoring, span.last)
        now = account.prices()
        changed = (site for site in scoring.changed_data if site in sites)
        account.settle({site: min(earlier[site], now[site]) for site in changed})
        missed = [site for site, score in scoring.scores.items() if not score.model and site in now]
        account.settle(now if scoring.scheduled else {site: now[site] for site in missed})
    account.settle(account.prices())
    return dict(account.lines)


class _Price(NamedTuple):
    merit: float
    scored_in: int


class _Account:
    """Accepted rounds wait here for the score that applies to them."""

    def __init__(self, sites: Mapping[str, Site]) -> None:
        self.lines: Earnings = defaultdict(list)
        self.scores: dict[str, Score] | None = None
        self.waiting: list[Span] = []
        self._sites = sites
        self._scored_in: dict[str, int] = {}
        self._settled = dict.fromkeys(sites, 0)

    def take_scores(self, scoring: Scoring, number: int) -> None:
        self.scores = scores_in_force(self.scores or {}, scoring)
        self._scored_in |= dict.fromkeys(
            self._sites if scoring.scheduled else scoring.scores, number
        )

    def prices(self) -> dict[str, _Price]:
        merits = dict.fromkeys(self._sites, 1.0) if self.scores is None else merits_of(self.scores)
        return {
            site: _Price(merits.get(site, 0.0), self._scored_in.get(site, 0))
            for site in self._sites
        }

    def settle(self, prices: Mapping[str, _Price]) -> None:
        if not (prices and self.waiting):
            return
        last, scores = self.waiting[-1].last, self.scores or {}
        accepted: Counter[tuple[str, int, int]] = Counter()
        for span in self.waiting:
            work = [one for one in span.work if one.site in self._sites]
            copies = copies_of(
                {one.site: copy_group(one.copy_group, scores.get(one.site)) for one in work}
            )
            for one in work:
                times = span.last - max(span.first - 1, self._settled[one.site])
                if one.site in prices and times > 0:
                    samples = credited(one, self._sites[one.site])
                    accepted[one.site, samples, copies[one.site]] += times
        for (site, samples, sharers), times in accepted.items():
            merit, scored_in = prices[site]
            line = Earning(
                first_round=self._settled[site] + 1,
                last_round=last,
                scored_in=scored_in,
                rounds=times,
                samples=samples,
                merit=merit,
                copies=sharers,
                points=times * samples * merit / sharers,
            )
            self.lines[site].append(line)
        self._settled |= dict.fromkeys(prices, last)
        if len(prices) == len(self._sites):
            self.waiting.clear()
