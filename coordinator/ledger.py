"""The ledger's entries. They hold all that the shares rest on, and nothing by class."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from coordinator.records import Member, Round
from fedcore.record import Record
from fedcore.security.signatures import Head
from fedcore.settings import Settings

PAYMENT = {
    "audited": "points = accepted rounds × credited samples × merit ÷ sites that uploaded the same "
    "model. An audit gives the merit of the rounds since the one before. A site that is caught "
    "cheating forfeits its points.",
    "basic": "points = the latest score. A site that scores under the threshold forfeits them.",
    "none": "points = accepted rounds × credited samples.",
}
SHARES = " A site's share is its points ÷ the points of all sites."


class Rules(Record):
    """Settings are plain values here, so that an entry outlives the release that wrote it."""

    kind: Literal["rules"]
    rule: str
    payment: str
    settings: dict[str, Any]


class Standing(Record):
    """A member after something was done to it, or by it."""

    kind: Literal["site"]
    deed: str
    member: Member


class Played(Record):
    kind: Literal["round"]
    round: Round


class Ended(Record):
    kind: Literal["end"]
    rounds: int
    model_sha256: str


Event = Rules | Standing | Played | Ended


class Entry(Record):
    number: int
    previous: str
    time: str
    event: Annotated[Event, Field(discriminator="kind")]


def entry_after(head: Head | None, event: Event) -> Entry:
    return Entry(
        number=head.entries + 1 if head else 1,
        previous=head.hash if head else "",
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        event=event,
    )


def rules_of(settings: Settings) -> Rules:
    """Without the random seed, from which a site could foresee its audits."""
    public = settings.model_dump(
        mode="json",
        include={"training", "scoring", "gan"},
        exclude={"training": {"random_seed"}},
    )
    rule = settings.scoring.rule
    return Rules(kind="rules", rule=rule, payment=PAYMENT[rule] + SHARES, settings=public)


def standing(member: Member, deed: str) -> Standing:
    return Standing(kind="site", deed=deed, member=member.model_copy(update={"claim": None}))


def played(record: Round) -> Played:
    """Members may be given the ledger, so it shows no site's class mix or results by class."""
    public = record.model_dump(exclude={"measurement"})
    if record.scores:
        public["scores"]["exam"] = []
    for stake in public["stakes"].values():
        stake["claim"] |= {"label_counts": [], "data_mark": ""}
    for delivery in (*public["uploads"].values(), *public["audits"].values()):
        delivery["data_mark"] = ""
    scores = public["scores"]["sites"] if record.scores else []
    for score in scores:
        score |= {"classes": [], "note": ""}
    for finding in (*public["findings"].values(), *(score["finding"] for score in scores)):
        finding |= {"sketch": [], "detail": ""}
    return Played(kind="round", round=Round.model_validate(public))
