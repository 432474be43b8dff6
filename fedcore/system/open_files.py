"""The limit on a process's open files and connections."""

import sys
from contextlib import suppress

WANTED = 65_536  # a site costs the coordinator a connection, and a file while a model is moved


def raise_open_file_limit() -> None:
    """The usual limit of 1,024 would stop a coordinator at some hundreds of sites."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < WANTED:
            with suppress(ValueError, OSError):  # macOS may have a lower limit that it keeps quiet
                limit = WANTED if hard == resource.RLIM_INFINITY else min(WANTED, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
