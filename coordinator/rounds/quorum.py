"""When there are enough sites to go on. Times are seconds on one monotonic clock."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from coordinator.store.records import Member
from fedcore.natural_order import natural_order
from fedcore.settings import Settings
from fedcore.settings.training import TrainingSettings
from fedcore.text import counted

# With one site, the joint model would be that site's own.
FEWEST_SITES = 2
OFFLINE = "The site was offline."
LATE = "It was not there by the deadline."


def fewest_sites(settings: Settings) -> int:
    """No round begins with fewer."""
    return settings.training.min_sites or min(FEWEST_SITES, len(settings.sites) or FEWEST_SITES)


def awaited(
    members: Iterable[Member],
    joined: Collection[str],
    settings: Settings,
    *,
    begun: bool,
    is_patient: bool,
) -> list[str]:
    """Whom the run must wait for before it begins or resumes, in words. Empty when nobody.

    A resumed run is patient for a while, so that its next round has each site's present claim.
    """
    expected = [member for member in members if member.takes_part]
    absent = sorted((one.name for one in expected if one.name not in joined), key=natural_order)
    least = settings.training.min_sites
    if begun:
        known = {member.name for member in expected if member.claim}
        names = [name for name in absent if name in known and is_patient]
        able = sum(bool(member.claim) and not member.held for member in expected)
        lacking = 0 if settings.sites else fewest_sites(settings) - able
    elif settings.sites:
        listed = {site.name for site in settings.sites}
        names, lacking = [name for name in absent if name in listed], 0
    elif least:
        names, lacking = [], least - (len(expected) - len(absent))
    else:
        names, lacking = absent, FEWEST_SITES - len(expected)
    return [*names, counted(lacking, "more site")] if lacking > 0 else names


class Verdict(NamedTuple):
    """With no `given_up`, the task stays open. Unless a site calls, nothing changes `until`."""

    given_up: dict[str, str]
    until: float = math.inf
    lacking: int = 0


def decide_closing(
    heard: Mapping[str, float],
    *,
    models: int,
    opened: float,
    now: float,
    training: TrainingSettings,
    is_optional: bool = False,
) -> Verdict:
    """Whether a task goes on without the sites that have not answered.

    `heard` has each of those, with the time of its last call. That is infinite for a site in this
    very process, which is never given up.
    """
    deadline = opened + training.deadline_seconds
    ends = {
        site: min(last + training.offline_seconds, deadline) if last < math.inf else last
        for site, last in heard.items()
    }
    if coming := [end for end in ends.values() if end > now]:
        return Verdict({}, until=min(coming))
    needed = _needed(models + len(heard), training)
    if models < needed and not is_optional:
        return Verdict({}, lacking=needed - models)
    is_offline = {site: last + training.offline_seconds <= now for site, last in heard.items()}
    return Verdict({site: OFFLINE if is_offline[site] else LATE for site in heard})


def latest_closing(
    heard: Mapping[str, float],
    silent: Collection[str],
    *,
    models: int,
    opened: float,
    now: float,
    training: TrainingSettings,
    is_optional: bool = False,
) -> float | None:
    """When `decide_closing` ends the task at the latest, if the `silent` sites stay so.

    None if the task cannot do without them, or without those that are already late.
    """
    deadline = opened + training.deadline_seconds
    working = len(heard.keys() - silent) if now < deadline else 0
    if models + working < _needed(models + len(heard), training) and not is_optional:
        return None
    return deadline if working else min(max(heard.values()) + training.offline_seconds, deadline)


def _needed(possible: int, training: TrainingSettings) -> int:
    return min(possible, training.min_sites or max(FEWEST_SITES, math.ceil(possible / 2)))
