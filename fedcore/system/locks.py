"""Locks between processes, which end with their holder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import portalocker
from portalocker import LockFlags

from fedcore.errors import InvalidInput


@contextmanager
def exclusive(path: Path, refusal: str | None) -> Iterator[None]:
    """Hold a lock that ends with this process, and note the process's id in it.

    If another holds it, raise `refusal`, or wait when there is none.
    """
    with path.open("a") as file:
        manner = LockFlags.NON_BLOCKING if refusal else LockFlags(0)
        if not _take(file, LockFlags.EXCLUSIVE | manner):
            raise InvalidInput(refusal)
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        yield


def holder_of(lock: Path) -> int | None:
    """The process that holds a lock."""
    if not lock.exists():
        return None
    with lock.open() as file:
        is_free = _take(file, LockFlags.SHARED | LockFlags.NON_BLOCKING)
        return None if is_free else int(file.read() or 0) or None


def _take(file: IO[str], flags: LockFlags) -> bool:
    try:
        portalocker.lock(file, flags)
    except portalocker.AlreadyLocked:
        return False
    except portalocker.LockException as error:
        raise InvalidInput(
            f"{file.name} cannot be locked ({error.__cause__}). Use a folder on a local disk."
        ) from None
    return True
