"""Which sites have joined since the coordinator started, and when each was last heard."""

import math
import time


class Attendance:
    def __init__(self, offline_seconds: float) -> None:
        self.joined: set[str] = set()
        self._patience = offline_seconds
        # A restart is not held against the sites.
        self._started = time.monotonic()
        self._heard: dict[str, float] = {}

    def hear(self, site: str) -> bool:
        """Returns whether it has come back."""
        was_offline = self.is_offline(site)
        self._heard[site] = max(time.monotonic(), self.last_heard(site))
        return was_offline

    def hear_always(self, site: str) -> None:
        self._heard[site] = math.inf

    def last_heard(self, site: str) -> float:
        return self._heard.get(site, self._started)

    def offline_at(self, site: str) -> float:
        return self.last_heard(site) + self._patience

    def is_offline(self, site: str) -> bool:
        return self.offline_at(site) <= time.monotonic()
