"""A folder of models, each named by the SHA-256 of its safetensors bytes."""

import re
import secrets
from collections.abc import Collection, Iterable
from pathlib import Path

from fedcore.errors import InvalidInput, NotFound
from fedcore.models.partial_transfers import PartialTransfers
from fedcore.models.tensors import ModelLayout, Tensors, file_pieces, map_tensors
from fedcore.system.background import in_background
from fedcore.system.files import move_durably, sha256_of


class ModelStore:
    """One that is not durable starts empty, since a power cut may have left its files short."""

    def __init__(self, folder: Path, *, durable: bool = False) -> None:
        self._folder = folder
        self._move = move_durably if durable else Path.replace
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in folder.iterdir():
            if path.suffix == ".draft" or (path.suffix == ".safetensors" and not durable):
                path.unlink(missing_ok=True)
        self._partial = PartialTransfers(folder)

    def __contains__(self, sha256: str) -> bool:
        return self._place(sha256).exists()

    def path(self, sha256: str) -> Path:
        if sha256 not in self:
            raise NotFound(f"The model {sha256} is not here.")
        return self._place(sha256)

    def read(self, sha256: str) -> Tensors:
        return map_tensors(self.path(sha256))

    def add(self, tensors: Tensors) -> str:
        pieces = file_pieces(tensors)
        draft = self._folder / f"{secrets.token_hex(8)}.draft"
        try:
            sha256 = in_background(lambda: sha256_of(pieces))
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.writelines(pieces)
            self._move(draft, self._place(sha256.result()))
            return sha256.result()
        finally:
            draft.unlink(missing_ok=True)

    def held(self, sha256: str, sender: str = "") -> int:
        """The offset from which a broken transfer can go on."""
        return self._partial.held(sender or sha256, check_sha256(sha256))

    def receive(
        self,
        chunks: Iterable[bytes],
        sha256: str,
        layout: ModelLayout | None = None,
        *,
        offset: int = 0,
        sender: str = "",
    ) -> str:
        """Write `chunks` to disk. The model is kept only if it matches `sha256` and `layout`."""
        draft = self._partial.fill(sender or sha256, check_sha256(sha256), offset, chunks)
        try:
            if layout:
                layout.check(draft)
            self._move(draft, self._place(sha256))
            return sha256
        finally:
            draft.unlink(missing_ok=True)

    def keep_only(self, wanted: Collection[str]) -> None:
        self._partial.keep_only(wanted)
        for path in self._folder.glob("*.safetensors"):
            if path.stem not in wanted:
                path.unlink(missing_ok=True)

    def _place(self, sha256: str) -> Path:
        return self._folder / f"{check_sha256(sha256)}.safetensors"


def check_sha256(sha256: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise InvalidInput("A model is named by its SHA-256, in 64 lower-case hex digits.")
    return sha256
