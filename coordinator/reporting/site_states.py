"""What each site is doing, in words. It takes plain values, so that `status` starts quickly."""

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from fedcore.natural_order import natural_order
from fedcore.text import counted

Fields = Mapping[str, Any]


class SiteState(NamedTuple):
    # "invited", "enrolled", "joined", "working", "silent", "left", "excluded" or "revoked".
    word: str
    silent_since: float | None = None

    def __str__(self) -> str:
        if self.word != "silent":
            return self.word
        since = moment(self.silent_since) if self.silent_since else "the coordinator started"
        return f"silent since {since}"


def site_states(status: Fields, sites: Iterable[Fields]) -> dict[str, SiteState]:
    """From the fields of a Status and of each SiteEntry. In natural order."""
    working = set(status["waiting_for"] if status["phase"] in ("collect", "audit") else ())
    states = {}
    for site in sorted(sites, key=lambda site: natural_order(site["name"])):
        name, presence = site["name"], site["presence"]
        if site["status"] in ("excluded", "revoked"):
            states[name] = SiteState(site["status"])
        elif presence == "offline" and status["phase"] == "finished":  # its work is done
            states[name] = SiteState("joined")
        elif presence == "offline" or name in status["silent_since"]:
            states[name] = SiteState("silent", status["silent_since"].get(name))
        else:
            states[name] = SiteState("working" if name in working else presence)
    return states


def deadline_sentence(status: Fields) -> str:
    """Empty unless sites are at work on a task."""
    if not status["waiting_for"] or status["phase"] not in ("collect", "audit"):
        return ""
    if not (deadline := status.get("deadline")):
        return "The round cannot go on without them, so there is no deadline."
    if set(status["waiting_for"]) <= set(status["silent_since"]):
        return f"Unless they are heard from, the round goes on without them at {moment(deadline)}."
    return (
        f"The deadline is {moment(deadline)}, but the round does not wait for a site that has been "
        f"silent for {_duration(status['offline_seconds'])}."
    )


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _duration(seconds: float) -> str:
    minutes, rest = divmod(math.ceil(seconds), 60)
    return counted(math.ceil(seconds), "second") if rest else counted(minutes, "minute")
