"""Each site's share as it stood after some of the rounds."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from coordinator.contributions import contributions, earnings
from coordinator.records import Member, Round
from fedcore.messages.scoring import Fault, Finding, Scores

# Each mark costs a pass over the rounds before it, so a large run gets fewer.
FEWEST_MARKS, MOST_MARKS = 8, 60
AFFORDABLE_UPLOADS = 1_000_000

History = dict[int, dict[str, float]]


def share_history(records: Iterable[Round], members: Mapping[str, Member], rule: str) -> History:
    """By round. A site that has forfeited keeps its share until the round that excluded it."""
    rounds = list(_slimmed(records))
    excluded_in = {site: record.number for record in rounds for site in record.exclusions}
    history = {}
    for mark in _marks(len(rounds), len(members)):
        not_yet = {
            site: members[site].model_copy(update={"forfeited": False})
            for site, number in excluded_in.items()
            if number > mark
        }
        history[mark] = contributions(earnings(rounds[:mark], {**members, **not_yet}, rule))
    return history


def _marks(rounds: int, sites: int) -> list[int]:
    if not rounds:
        return []
    count = min(max(AFFORDABLE_UPLOADS // (rounds * sites), FEWEST_MARKS), MOST_MARKS)
    return sorted({1, *(math.ceil(rounds * step / count) for step in range(1, count + 1))})


def _slimmed(records: Iterable[Round]) -> Iterator[Round]:
    """Without the bulk that earnings do not rest on, so that thousands of rounds fit in memory."""

    @cache
    def finding(site: str, fault: Fault, copy_group: str) -> Finding:
        return Finding(site=site, fault=fault, copy_group=copy_group)

    last = Round(number=0, start_model="", stakes={})
    for record in records:
        findings = {
            site: finding(site, found.fault, found.copy_group)
            for site, found in record.findings.items()
        }
        last = record.model_copy(
            update={
                "uploads": {},
                "weights": {},
                "stakes": last.stakes if record.stakes == last.stakes else record.stakes,
                "findings": last.findings if findings == last.findings else findings,
                "scores": record.scores and _without_classes(record.scores),
            }
        )
        yield last


def _without_classes(scores: Scores) -> Scores:
    sites = [score.model_copy(update={"classes": []}) for score in scores.sites]
    return Scores(sites=sites, exam=[])
