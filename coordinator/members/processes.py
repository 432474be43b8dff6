"""Which process speaks for each site, when its key has been copied.

A restart and a copy look alike, so a new process takes over at once. If the one before it then
answers that it still runs, the new one was a copy, and is refused. No clock is involved.
"""

from collections import defaultdict, deque
from collections.abc import Callable

from fedcore.errors import Displaced, InvalidInput, Refused

LONGEST_ID = 64
REMEMBERED_COPIES = 16  # for each site


class Processes:
    """A caller that names no process is not checked."""

    def __init__(self, on_copy: Callable[[str], None]) -> None:
        self._on_copy = on_copy
        self._speaking: dict[str, str] = {}
        self._copies: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=REMEMBERED_COPIES))

    def admit(self, site: str, process: str, *, still_runs: bool) -> None:
        """On joining. The caller holds the roster's lock."""
        if len(process) > LONGEST_ID:
            raise InvalidInput(f"A process's id has at most {LONGEST_ID} characters.")
        if not process:
            return
        self._refuse_copy(site, process)
        if still_runs and (later := self._speaking.get(site, process)) != process:
            self._copies[site].append(later)
            self._on_copy(site)
        self._speaking[site] = process

    def check(self, site: str, process: str) -> None:
        if process and self._speaking.get(site, process) != process:
            self._refuse_copy(site, process)
            raise Displaced(f"Another process has joined as {site}. Join again with `still_runs`.")

    def _refuse_copy(self, site: str, process: str) -> None:
        if process in self._copies.get(site, ()):
            raise Refused(
                f"{site} is already running elsewhere, from a copy of this site's folder. Stop "
                "that one first. If it is not yours, ask the operator to revoke the key."
            )
