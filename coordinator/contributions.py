"""Each site's share of a reward. It is worked out apart from the weights, and with hindsight."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from coordinator.claims import in_hindsight
from coordinator.records import Member, Round
from coordinator.rounds.audits import standing_scores
from coordinator.weights import with_audit_copies
from fedcore.messages.reports import Earning
from fedcore.messages.scoring import Scores
from fedcore.shares import copies_of, merits_of, normalise

Earnings = dict[str, list[Earning]]


def earnings(rounds: Iterable[Round], members: Mapping[str, Member], rule: str) -> Earnings:
    """What each site has earned and not forfeited, line by line."""
    eligible = {site: member for site, member in members.items() if not member.forfeited}
    return (_latest_scores if rule == "basic" else _by_audit)(rounds, eligible)


def points_of(lines: Sequence[Earning]) -> float:
    return math.fsum(line.points for line in lines)


def total_points(sites: Iterable[Sequence[Earning]]) -> float:
    return points_of([line for lines in sites for line in lines])


def contributions(earned: Earnings) -> dict[str, float]:
    """They sum to 1, or are empty while nobody has earned anything."""
    return normalise({site: points_of(lines) for site, lines in earned.items()})


def _by_audit(rounds: Iterable[Round], eligible: Mapping[str, Member]) -> Earnings:
    """A scheduled audit applies to the rounds since the one before, and the last also after it."""
    account = _Account(eligible)
    last = 0
    for record in rounds:
        account.add(last := record.number, _work_of(record, eligible))
        if not record.scores:
            continue
        earlier = account.standing()
        if account.scores:
            account.settle(
                {site: earlier[site] for site in record.shut_out if site in earlier}, last
            )
        account.take_scores(record)
        now = account.standing()
        # Neither better data nor a new draw of luck may raise the price of rounds gone by.
        changed = (site for site in record.changed_data if site in now)
        account.settle({site: min(earlier[site], now[site]) for site in changed}, last)
        missed = [site for site, audit in record.audits.items() if not audit.model and site in now]
        account.settle({site: now[site] for site in missed} if record.catch_up else now, last)
    account.settle(account.standing(), last)
    return dict(account.lines)


class _Price(NamedTuple):
    merit: float
    scored_in: int


class _Account:
    """Accepted rounds wait here for the score that applies to them."""

    def __init__(self, eligible: Mapping[str, Member]) -> None:
        self.lines: Earnings = defaultdict(list)
        self.scores: Scores | None = None
        self._eligible = eligible
        self._scored_in: dict[str, int] = {}
        self._settled: dict[str, int] = dict.fromkeys(eligible, 0)
        self._waiting: list[tuple[int, int, _Work]] = []

    def add(self, number: int, work: "_Work") -> None:
        is_same = self._waiting and self._waiting[-1][2] == work
        self._waiting.append((self._waiting.pop()[0] if is_same else number, number, work))

    def take_scores(self, record: Round) -> None:
        self.scores = standing_scores(self.scores, record)
        scored = record.audits if record.catch_up else self._eligible
        self._scored_in |= dict.fromkeys(scored, record.number)

    def standing(self) -> dict[str, _Price]:
        merits = merits_of(self.scores.sites) if self.scores else dict.fromkeys(self._eligible, 1.0)
        return {
            site: _Price(merits.get(site, 0.0), self._scored_in.get(site, 0))
            for site in self._eligible
        }

    def settle(self, sites: Mapping[str, _Price], last: int) -> None:
        accepted: Counter[tuple[str, int, int]] = Counter()
        for begin, end, work in self._waiting if sites else ():
            groups = with_audit_copies({site: group for site, _, group in work}, self.scores)
            copies = copies_of(groups)
            for site, samples, _ in work:
                times = min(end, last) - max(begin - 1, self._settled[site])
                if site in sites and times > 0:
                    accepted[site, samples, copies[site]] += times
        for (site, samples, sharers), times in accepted.items():
            merit, scored_in = sites[site]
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
        self._settled |= dict.fromkeys(sites, last)
        if len(sites) == len(self._eligible):
            self._waiting.clear()


# A round's accepted uploads, as site, credited samples and copy group. Most rounds have the same.
_Work = tuple[tuple[str, int, str], ...]


def _work_of(record: Round, eligible: Mapping[str, Member]) -> _Work:
    """A site that forfeits leaves its copy group, so the source gets its whole share back."""
    return tuple(
        (
            site,
            in_hindsight(record.stakes[site], eligible[site]).credited,
            record.findings[site].copy_group,
        )
        for site in record.accepted
        if site in eligible
    )


def _latest_scores(rounds: Iterable[Round], eligible: Mapping[str, Member]) -> Earnings:
    """The published rule: equal at first, then the latest scores, whatever the size."""
    equal: dict[str, tuple[int, float]] = {}
    scored: dict[str, tuple[int, float]] = {}
    last = 1
    for record in rounds:
        last = record.number
        equal |= dict.fromkeys(record.accepted, (0, 1.0))
        if record.scores:
            scored |= {
                site: (last, merit) for site, merit in merits_of(record.scores.sites).items()
            }
    return {
        site: [Earning(first_round=1, last_round=last, scored_in=when, merit=merit, points=merit)]
        for site, (when, merit) in (scored or equal).items()
        if site in eligible
    }
