"""A model on its way to the site."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from fedcore.errors import Corrupted
from fedcore.rpc.transfer import HasChunk, checked_bytes
from fedcore.system.progress import tracked
from participant.limits import Limits


class Download:
    """It writes over the last model, which takes half as long as filling a new file."""

    def __init__(self, path: Path, sha256: str, limits: Limits) -> None:
        self._path, self._sha256, self._limits = path, sha256, limits
        self._digest, self._size = hashlib.sha256(), 0
        path.touch(mode=0o600)

    def go_on(self, stream_from: Callable[[int], Iterable[HasChunk]], expected: int) -> Path:
        """From where the last attempt broke off."""
        left = expected - self._size
        with self._path.open("r+b") as file:
            file.seek(self._size)
            chunks = checked_bytes(stream_from(self._size))
            for data in tracked(chunks, "Fetching the model", left, len):
                self._limits.check_model_size(self._size + len(data))
                file.write(data)
                self._digest.update(data)
                self._size += len(data)
            file.truncate()
        if self._digest.hexdigest() != self._sha256:
            self._digest, self._size = hashlib.sha256(), 0
            raise Corrupted("The model's bytes do not match its SHA-256.")
        return self._path
