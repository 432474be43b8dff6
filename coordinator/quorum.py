"""When there are enough sites to go on."""

from collections.abc import Collection, Iterable

from coordinator.records import Member
from fedcore.settings import Settings
from fedcore.text import counted

# With one site, the joint model would be that site's own.
FEWEST_INVITED = 2


def awaited(
    members: Iterable[Member], joined: Collection[str], settings: Settings, *, begun: bool
) -> list[str]:
    """Whom the run must wait for, in words. Empty when it can go on."""
    expected = [member for member in members if member.takes_part]
    absent = [member for member in expected if member.name not in joined]
    if settings.sites:
        listed = {site.name for site in settings.sites}
        return [member.name for member in absent if member.name in listed]
    if begun:
        names, fewest = [member.name for member in absent if member.claim], 1
    elif settings.training.min_sites:
        names, fewest = [], settings.training.min_sites
    else:
        names, fewest = [member.name for member in absent], FEWEST_INVITED
    lacking = fewest - (len(expected) - len(absent)) - len(names)
    return [*names, counted(lacking, "more site")] if lacking > 0 else names
