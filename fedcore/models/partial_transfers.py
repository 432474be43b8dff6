"""Models on their way in. What has arrived outlasts a broken connection, and a restart."""

import hashlib
import secrets
import threading
from collections.abc import Collection, Iterable
from io import BufferedRandom
from pathlib import Path

from fedcore.errors import Busy, Corrupted


class PartialTransfers:
    """Each sender has one, so it holds at most one model's worth of disk."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._latest = {
            path.name.partition(".")[0]: _PartialTransfer(path) for path in folder.glob("*.part")
        }

    def held(self, sender: str, sha256: str) -> int:
        """The number of bytes that need not be sent again."""
        try:
            return self._path(sender, sha256).stat().st_size
        except FileNotFoundError:
            return 0

    def fill(self, sender: str, sha256: str, offset: int, chunks: Iterable[bytes]) -> Path:
        """The whole model, in a file that is the caller's. An earlier stream is cut off."""
        transfer = _PartialTransfer(self._path(sender, sha256))
        with self._lock:
            if earlier := self._latest.get(_key(sender)):
                earlier.end(keep=earlier.path == transfer.path)
            self._latest[_key(sender)] = transfer
            file = transfer.open(offset)
        with file:
            digest = hashlib.file_digest(file, "sha256")
            for chunk in chunks:
                digest.update(chunk)
                transfer.write(file, chunk)
        whole = transfer.take()
        if digest.hexdigest() != sha256:
            whole.unlink(missing_ok=True)
            raise Corrupted("The model's bytes do not match its SHA-256.")
        return whole

    def keep_only(self, wanted: Collection[str]) -> None:
        with self._lock:
            for key, transfer in list(self._latest.items()):
                if transfer.path.name.split(".")[1] not in wanted:
                    self._latest.pop(key).end(keep=False)

    def _path(self, sender: str, sha256: str) -> Path:
        return self._folder / f"{_key(sender)}.{sha256}.part"


class _PartialTransfer:
    """A stream that has stalled may wake at any time, and must then change nothing."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock, self._has_ended = path, threading.Lock(), False

    def open(self, offset: int) -> BufferedRandom:
        self.path.touch(mode=0o600)
        if offset > (held := self.path.stat().st_size):
            raise Corrupted(f"The stream resumes at byte {offset}, but only {held} have arrived.")
        file = self.path.open("r+b")
        file.truncate(offset)
        return file

    def write(self, file: BufferedRandom, chunk: bytes) -> None:
        with self._lock:
            self._require_current()
            file.write(chunk)
            file.flush()

    def take(self) -> Path:
        with self._lock:
            self._require_current()
            return self.path.rename(self.path.with_name(f"{secrets.token_hex(8)}.draft"))

    def end(self, *, keep: bool) -> None:
        with self._lock:
            self._has_ended = True
            if not keep:
                self.path.unlink(missing_ok=True)

    def _require_current(self) -> None:
        if self._has_ended:
            raise Busy("A later transfer has taken the place of this one.")


def _key(sender: str) -> str:
    return hashlib.sha256(sender.encode()).hexdigest()[:32]
