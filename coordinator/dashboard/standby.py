"""Until someone visits, the dashboard is an open port and a sleeping thread."""

import logging
import selectors
import socket
from collections.abc import Callable

from coordinator.core import Coordinator
from coordinator.dashboard.link import listen
from fedcore.system.background import in_background
from fedcore.system.logs import fields

logger = logging.getLogger("fedmerit.dashboard")


def start_dashboard(coordinator: Coordinator) -> Callable[[], None]:
    """Returns what stops it."""
    listener, link = listen(coordinator.folder, coordinator.settings.network.dashboard_port)
    # Closing one end makes the other readable, which wakes a selector and an event loop alike.
    switch, stopped = socket.socketpair()

    def serve_when_visited() -> None:
        with listener, stopped, selectors.DefaultSelector() as selector:
            for source in (listener, stopped):
                selector.register(source, selectors.EVENT_READ)
            if any(ready.fileobj is stopped for ready, _ in selector.select()):
                return
            try:
                from coordinator.dashboard.web import serve

                serve(coordinator, link.token, listener, stopped)
            except Exception:
                logger.exception("The dashboard failed", extra=fields("dashboard_failed"))

    in_background(serve_when_visited)
    return switch.close
