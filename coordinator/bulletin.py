"""What the run is doing now, for anyone who watches."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

from coordinator.report import round_report
from coordinator.store import RunStore
from fedcore.reports import Status, Update

QUIET_SECONDS = 20.0  # after which a watcher is checked for life


class Bulletin:
    def __init__(self, store: RunStore, rounds: int) -> None:
        self._store = store
        self._changed = threading.Condition()
        self.status = Status(rounds=rounds)

    def post(self, **changes: Any) -> None:
        with self._changed:
            self.status = self.status.model_copy(update=changes)
            self._changed.notify_all()

    def watch(
        self, is_wanted: Callable[[], bool] = lambda: True, after: int = 0
    ) -> Iterator[Update]:
        """A slow watcher skips statuses, but never a committed round."""
        seen: Status | None = None
        reported = after
        while is_wanted() and not (seen and seen.is_over):
            with self._changed:
                if self.status is seen and not self._changed.wait(QUIET_SECONDS):
                    continue
                seen = self.status
            committed = [round_report(record) for record in self._store.committed_rounds(reported)]
            reported += len(committed)
            yield Update(status=seen, committed=committed)
