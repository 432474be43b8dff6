"""Locks between processes, which end with their holder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedcore.errors import InvalidInput


@contextmanager
def exclusive(path: Path, refusal: str | None) -> Iterator[None]:
    """Hold a lock that ends with this process, and note the process's id in it.

    If another holds it, raise `refusal`, or wait when there is none.
    """
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if refusal else 0))
        except BlockingIOError:
            raise InvalidInput(refusal) from None
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        yield


def holder_of(lock: Path) -> int | None:
    """The process that holds a lock."""
    if not lock.exists():
        return None
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(file.read() or 0) or None
    return None
