"""What a ledger's entries come to, in little memory. Pay and exclusions rest on this alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from fedcore.ledger.entries import End, Event, LateAudit, Round, Rules, Score, Scoring, Site, Upload
from fedcore.ledger.refusals import Refusal


class Work(NamedTuple):
    """An accepted upload."""

    site: str
    counted: int
    credited: int
    was_agreed: bool
    data: str
    copy_group: str
    effective: float | None
    sharing_group: str
    shared_with_each: float


class Span(NamedTuple):
    """Rounds in a row with the same work, and the scoring that followed the last of them."""

    first: int
    last: int
    work: tuple[Work, ...]
    scoring: Scoring | None = None


_work = lru_cache(maxsize=1 << 16)(Work)  # most rounds repeat the same few


class LedgerState:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.rules: Rules | None = None
        self.sites: dict[str, Site] = {}
        self.rounds = 0
        self.spans: list[Span] = []
        self.ends: list[End] = []
        self.refusals: dict[str, list[Refusal]] = defaultdict(list)
        self.uploads: dict[str, Upload] = {}  # each site's latest
        self.late_audits: Counter[str] = Counter()
        # Each site's latest score, its latest without a fault, and those of the latest schedule.
        self.scores: dict[str, Score] = {}
        self.passed: dict[str, Score] = {}
        self.in_force: dict[str, Score] = {}
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        match event:
            case Rules():
                self.rules = event
            case Site():
                self.sites[event.name] = event
            case End():
                self.ends.append(event)
            case Round():
                self._add_round(event)
            case LateAudit():
                self.spans.append(Span(self.rounds + 1, self.rounds, (), event.scoring))
                self.late_audits.update(event.scoring.scores.keys())
                self._add_scores(event.scoring, self.rounds + 1)

    def spans_until(self, last: int) -> list[Span]:
        return [
            span if span.last <= last else Span(span.first, last, span.work)
            for span in self.spans
            if min(span.first, span.last) <= last
        ]

    def _add_round(self, entry: Round) -> None:
        self.rounds = first = entry.number
        self.uploads |= entry.uploads
        work = tuple(
            _work(
                site,
                one.counted,
                one.credited,
                one.was_agreed,
                one.data,
                one.copy_group,
                one.effective,
                one.sharing_group,
                one.shared_with_each,
            )
            for site, one in entry.uploads.items()
            if one.fault == "none"
        )
        if self.spans and not self.spans[-1].scoring and self.spans[-1].work == work:
            first = self.spans.pop().first
        self.spans.append(Span(first, entry.number, work, entry.scoring))
        for site, upload in entry.uploads.items():
            if upload.fault and upload.fault != "none":
                self.refusals[site].append(Refusal(self.rounds, False, upload.fault, upload.detail))
        if entry.scoring:
            self._add_scores(entry.scoring, self.rounds)

    def _add_scores(self, scoring: Scoring, number: int) -> None:
        self.scores |= scoring.scores
        self.in_force = scores_in_force(self.in_force, scoring)
        for site, score in scoring.scores.items():
            if score.fault == "none":
                self.passed[site] = self.in_force[site]
            else:
                self.refusals[site].append(Refusal(number, True, score.fault, score.detail))


def scores_in_force(earlier: dict[str, Score], scoring: Scoring) -> dict[str, Score]:
    if scoring.scheduled:
        return scoring.scores
    scores = earlier | scoring.scores
    # An audit of one site cannot show that it has stopped copying another.
    for site in scoring.scores.keys() & earlier.keys():
        if group := earlier[site].copy_group:
            scores[site] = scores[site].model_copy(update={"copy_group": group})
    return scores
