"""The parts of a dashboard page, drawn from the run as it stands."""

import math
import threading
from collections.abc import Mapping

from coordinator.core import Coordinator
from coordinator.reporting.overview import Overview, read_overview
from coordinator.reporting.render import render
from coordinator.reporting.site_states import deadline_sentence, site_states
from fedcore.errors import NotFound

SITES_ON_A_PAGE = 100


class PageParts:
    """The run is read again only when the ledger or a member has changed, once for all viewers."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator, self._lock = coordinator, threading.Lock()
        self._version: object = None
        self._view: Overview | None = None
        self._contents: dict[tuple[str, str], str] = {}

    def parts(self, query: Mapping[str, str]) -> dict[str, str]:
        """HTML, by the id of the element that holds it."""
        store, roster = self._coordinator.store, self._coordinator.roster
        with self._lock:
            status = self._coordinator.status_feed.status
            version = (store.ledger_head(), store.members())
            if self._view is None or version != self._version:
                self._view = read_overview(self._coordinator.folder, full=True)
                self._version, self._contents = version, {}
            key = (query.get("site", ""), query.get("page", "1"))
            if key not in self._contents:
                self._contents[key] = _content(self._view, *key)
            fields = status.model_dump()
            states = site_states(fields, (site.model_dump() for site in roster.sites()))
            return {
                "status": render(
                    "status",
                    status=status,
                    deadline=deadline_sentence(fields),
                    done=len(self._view.report.rounds),
                ),
                "presence": "" if key[0] else render("presence", status=status, states=states),
                "content": self._contents[key],
            }


def _content(view: Overview, name: str, page: str) -> str:
    if name:
        for site in view.sites:
            if site.name == name:
                return render("site", view=view, site=site)
        raise NotFound("There is no such site.")
    pages = max(math.ceil(len(view.sites) / SITES_ON_A_PAGE), 1)
    if page not in map(str, range(1, pages + 1)):
        raise NotFound("There is no such page.")
    shown = view.sites[(int(page) - 1) * SITES_ON_A_PAGE :][:SITES_ON_A_PAGE]
    return render("overview", view=view, shown=shown, page=int(page), pages=pages, is_live=True)
