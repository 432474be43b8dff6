"""Each site's share of a reward. It is worked out apart from the weights, and with hindsight."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from coordinator.claims import in_hindsight
from coordinator.records import Member, Round
from coordinator.weights import with_audit_copies
from fedcore.reports import Earning
from fedcore.shares import copies_of, merits_of, normalise

Earnings = dict[str, list[Earning]]


def earnings(rounds: Iterable[Round], members: Mapping[str, Member], rule: str) -> Earnings:
    """What each site has earned and not forfeited, line by line."""
    eligible = {site: member for site, member in members.items() if not member.forfeited}
    return (_latest_scores if rule == "basic" else _by_audit)(rounds, eligible)


def points_of(lines: Sequence[Earning]) -> float:
    return math.fsum(line.points for line in lines)


def contributions(earned: Earnings) -> dict[str, float]:
    """They sum to 1, or are empty while nobody has earned anything."""
    return normalise({site: points_of(lines) for site, lines in earned.items()})


def _by_audit(rounds: Iterable[Round], eligible: Mapping[str, Member]) -> Earnings:
    """An audit applies to the rounds since the one before. The last also applies to those after."""
    lines: Earnings = defaultdict(list)
    audit: Round | None = None
    waiting: Counter[_Work] = Counter()
    first = last = 1

    def settle() -> None:
        scores = audit.scores if audit else None
        merits = merits_of(scores.sites) if scores else dict.fromkeys(eligible, 1.0)
        accepted: Counter[tuple[str, int, int]] = Counter()
        for work, times in waiting.items():
            copies = copies_of(with_audit_copies({site: group for site, _, group in work}, scores))
            for site, samples, _ in work:
                accepted[site, samples, copies[site]] += times
        for (site, samples, sharers), times in accepted.items():
            merit = merits.get(site, 0.0)
            lines[site].append(
                Earning(
                    first_round=first,
                    last_round=last,
                    scored_in=audit.number if audit else 0,
                    rounds=times,
                    samples=samples,
                    merit=merit,
                    copies=sharers,
                    points=times * samples * merit / sharers,
                )
            )
        waiting.clear()

    for record in rounds:
        waiting[_work_of(record, eligible)] += 1
        last = record.number
        if record.scores:
            audit = record
            settle()
            first = last + 1
    settle()
    return dict(lines)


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
