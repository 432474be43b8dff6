"""Where things are in a run's folder."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fedcore.errors import InvalidInput

if TYPE_CHECKING:  # `fedmerit status` cannot afford to build these classes
    from fedcore.record import Record
    from fedcore.schema import Schema
    from fedcore.settings import Settings

Place = str | os.PathLike[str]
AnyRecord = TypeVar("AnyRecord", bound="Record")


@dataclass(frozen=True)
class RunFolder:
    root: Path

    @property
    def federation_file(self) -> Path:
        """The settings that the operator edits, in a folder that `init` made."""
        return self.root / "federation.toml"

    @property
    def address_file(self) -> Path:
        """Where the operator's commands reach the coordinator."""
        return self.root / "address"

    @property
    def settings_file(self) -> Path:
        """The settings in force, with paths and ports resolved."""
        return self.root / "settings.json"

    @property
    def requested_file(self) -> Path:
        """The settings as the user gave them, to tell whether a run may be resumed."""
        return self.root / "requested.json"

    @property
    def schema_file(self) -> Path:
        return self.root / "schema.json"

    @property
    def database(self) -> Path:
        return self.root / "run.db"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def report_file(self) -> Path:
        return self.root / "report.json"

    @property
    def model_file(self) -> Path:
        return self.root / "model.safetensors"

    @property
    def split_data(self) -> Path:
        return self.root / "split"

    @property
    def lock(self) -> Path:
        return self.root / "run.lock"

    def lock_of(self, name: str) -> Path:
        return self.root / f"{name}.lock"

    @property
    def authority(self) -> Path:
        return self.tls / "authority.pem"

    @property
    def tls(self) -> Path:
        return self.root / "tls"

    @property
    def listed_sites(self) -> Path:
        """The invites and own folders of the sites that the launcher runs."""
        return self.tls / "sites"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    def cache(self, owner: str) -> Path:
        """Files that their owner can get or make again."""
        return self.root / "cache" / owner

    def settings(self) -> "Settings":
        from fedcore.settings import Settings
        from fedcore.settings.paths import with_paths

        # A folder that was packed for one service has its files inside it, and may be moved.
        settings = self._load(self.settings_file, Settings)
        return with_paths(settings, lambda path: self.root / path)

    def requested(self) -> "Settings":
        from fedcore.settings import Settings

        return self._load(self.requested_file, Settings)

    def schema(self) -> "Schema":
        from fedcore.schema import Schema

        return self._load(self.schema_file, Schema)

    def address(self) -> str:
        return self._read(self.address_file).decode(errors="replace").strip()

    def _load(self, path: Path, kind: type[AnyRecord]) -> AnyRecord:
        try:
            return kind.model_validate_json(self._read(path))
        except ValueError as error:
            raise InvalidInput(
                f"{path} is damaged, or from another version of fedmerit. "
                "Restore it from a backup, or start again in a new folder."
            ) from error

    def _read(self, path: Path) -> bytes:
        if not path.is_file():
            raise InvalidInput(f"{self.root} holds no federation: {path.name} is missing.")
        return path.read_bytes()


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


def write_durably(path: Path, content: bytes) -> None:
    """After a crash or a power cut, `path` is whole or as it was. Only its owner can read it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        draft = Path(scratch, "draft")
        draft.touch(mode=0o600)
        draft.write_bytes(content)
        move_durably(draft, path)


def move_durably(source: Path, target: Path) -> None:
    _sync(source)
    source.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
