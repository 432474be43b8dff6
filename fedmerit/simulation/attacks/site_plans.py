"""What each listed site does in a rehearsal, and with whose data."""

from pathlib import Path
from typing import NamedTuple

from fedcore.settings import Settings
from fedcore.settings.source import Source


class SitePlan(NamedTuple):
    """A copycat gets its source's very upload by doing the source's work under its name."""

    name: str
    behaviour: str
    works_as: str
    data: Source
    code: Path | None


def site_plans(settings: Settings) -> dict[str, SitePlan]:
    data = {site.name: site.data for site in settings.sites}
    return {
        site.name: SitePlan(
            site.name, site.behaviour, source := site.copies or site.name, data[source], site.code
        )
        for site in settings.sites
    }
