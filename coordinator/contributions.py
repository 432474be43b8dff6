"""Each site's share of a reward. It is worked out apart from the weights, and with hindsight."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from coordinator.claims import in_hindsight
from coordinator.records import Member, Round
from coordinator.weights import with_audit_copies
from fedcore.assessment import Scores
from fedcore.shares import merits_of, normalise, split_among_copies


def contributions(
    rounds: Iterable[Round], members: Mapping[str, Member], rule: str
) -> dict[str, float]:
    """They sum to 1, or are empty while nobody has earned anything."""
    eligible = {site: member for site, member in members.items() if not member.forfeited}
    if rule == "basic":
        return _latest_scores(rounds, eligible)
    return normalise(earned_points(rounds, eligible))


def earned_points(rounds: Iterable[Round], eligible: Mapping[str, Member]) -> dict[str, float]:
    """Merit × credited samples, summed over the rounds in which a site's upload was accepted.

    An audit applies to the rounds since the one before. The last also applies to those after it.
    """
    points: dict[str, float] = defaultdict(float)
    scores: Scores | None = None
    waiting: Counter[_Work] = Counter()

    def settle() -> None:
        merits = merits_of(scores.sites) if scores else dict.fromkeys(eligible, 1.0)
        for work, times in waiting.items():
            amounts = {site: samples * merits.get(site, 0.0) for site, samples, _ in work}
            groups = with_audit_copies({site: group for site, _, group in work}, scores)
            for site, amount in split_among_copies(amounts, groups).items():
                points[site] += times * amount
        waiting.clear()

    for record in rounds:
        waiting[_work_of(record, eligible)] += 1
        if record.scores:
            scores = record.scores
            settle()
    settle()
    return dict(points)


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


def _latest_scores(rounds: Iterable[Round], eligible: Mapping[str, Member]) -> dict[str, float]:
    """The published rule: equal at first, then the latest scores."""
    equal: dict[str, float] = {}
    scored: dict[str, float] = {}
    for record in rounds:
        equal |= dict.fromkeys(record.accepted, 1.0)
        if record.scores:
            scored |= merits_of(record.scores.sites)
    return normalise({site: merit for site, merit in (scored or equal).items() if site in eligible})
