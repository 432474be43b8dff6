"""A folder of models, each named by the SHA-256 of its safetensors bytes."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from fedcore.errors import Corrupted, InvalidInput, NotFound
from fedcore.folder import move_durably
from fedcore.tensors import Tensors, read_tensors, serialise


class ModelStore:
    def __init__(self, folder: Path, *, durable: bool = False) -> None:
        self._folder = folder
        self._durable = durable
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for unfinished in folder.glob("spool-*"):  # a killed process left a part of an upload
            shutil.rmtree(unfinished, ignore_errors=True)

    def __contains__(self, sha256: str) -> bool:
        return self._place(sha256).exists()

    def path(self, sha256: str) -> Path:
        if sha256 not in self:
            raise NotFound(f"The model {sha256} is not here.")
        return self._place(sha256)

    def read(self, sha256: str) -> Tensors:
        return read_tensors(self.path(sha256))

    def add(self, tensors: Tensors) -> str:
        return self.receive([serialise(tensors)])

    def receive(
        self,
        chunks: Iterable[bytes],
        sha256: str | None = None,
        check: Callable[[Path], None] | None = None,
    ) -> str:
        """Spool `chunks` to disk. They are kept only if they match `sha256` and pass `check`."""
        digest = hashlib.sha256()
        with tempfile.TemporaryDirectory(dir=self._folder, prefix="spool-") as scratch:
            draft = Path(scratch, "draft")
            with draft.open("wb") as file:
                for chunk in chunks:
                    digest.update(chunk)
                    file.write(chunk)
            if sha256 not in (None, digest.hexdigest()):
                raise Corrupted("The model's bytes do not match its SHA-256.")
            if check:
                check(draft)
            move = move_durably if self._durable else Path.replace
            move(draft, self._place(digest.hexdigest()))
        return digest.hexdigest()

    def keep_only(self, wanted: Collection[str]) -> None:
        for path in self._folder.glob("*.safetensors"):
            if path.stem not in wanted:
                path.unlink(missing_ok=True)

    def _place(self, sha256: str) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise InvalidInput("A model is named by its SHA-256, in 64 lower-case hex digits.")
        return self._folder / f"{sha256}.safetensors"
