"""The dashboard's port and token, which a private file keeps across restarts."""

import re
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fedcore.errors import InvalidInput
from fedcore.settings.network import LOOPBACK
from fedcore.system.files import write_durably
from fedcore.system.ports import listen_on
from fedcore.system.run_folder import RunFolder


class Link(NamedTuple):
    """The token is in the path. In a cookie, it would also go to every other port of the host."""

    port: int
    token: str

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/{self.token}/"


def link_file(folder: RunFolder) -> Path:
    return folder.root / "dashboard.link"


def saved_link(folder: RunFolder) -> Link | None:
    file = link_file(folder)
    text = file.read_text(errors="replace") if file.is_file() else ""
    found = re.search(r":([1-9][0-9]{0,4})/([A-Za-z0-9_-]{32})/$", text)
    return Link(int(found[1]), found[2]) if found else None


def listen(folder: RunFolder, host: str, port: int | None) -> tuple[socket.socket, Link]:
    """A new port gets a new token: an open page may have sent the old one to whoever has it now."""
    saved = saved_link(folder)
    if saved and port in (None, saved.port):
        with suppress(OSError, OverflowError):
            return listen_on(host, saved.port), saved
    try:
        listener = listen_on(host, port or 0)
    except OSError:
        raise InvalidInput(
            f"The dashboard cannot listen on {host}, port {port or 'any'}. "
            "Stop what uses it, or change network.dashboard_host or network.dashboard_port."
        ) from None
    link = Link(listener.getsockname()[1], secrets.token_urlsafe(24))
    write_durably(link_file(folder), f"{link.url}\n".encode())
    return listener, link
