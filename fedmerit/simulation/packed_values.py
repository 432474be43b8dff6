"""Values in a form that Dask can move between machines that share no files."""

import hashlib
import io
import pickle
import tempfile
from collections.abc import Callable, Collection
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np


class Packed:
    """Only a worker that uses the value unpickles it. Its arrays are views of the buffers."""

    def __init__(self, pickled: bytes, buffers: list[bytearray]) -> None:
        self._pickled, self._buffers = pickled, buffers

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self._pickled, buffers=self._buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without `value`, which may have built a network from this worker's copy of the code."""
        return Packed, (self._pickled, self._buffers)

    def __sizeof__(self) -> int:
        """Dask sends a job to where most of its bytes are."""
        return len(self._pickled) + sum(map(len, self._buffers))


def pack(value: object, code: Collection[Path] = ()) -> Packed:
    """A custom model's or cheat's `code` travels with any value that names its file."""
    file, buffers = io.BytesIO(), list[bytearray]()
    _Pickler(file, code, lambda buffer: buffers.append(bytearray(buffer.raw()))).dump(value)
    return Packed(file.getvalue(), buffers)


class _Pickler(pickle.Pickler):
    def __init__(
        self,
        file: io.BytesIO,
        code: Collection[Path],
        on_buffer: Callable[[pickle.PickleBuffer], None],
    ) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL, buffer_callback=on_buffer)
        self._code = code

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Path) and value in self._code:
            return _write_code, (value.name, value.read_bytes())
        if isinstance(value, np.memmap):  # numpy gives a buffer only for a plain array
            return np.asarray, (np.asarray(value),)
        return NotImplemented


def _write_code(name: str, content: bytes) -> Path:
    path = Path(_code_folder(hashlib.sha256(content).digest()).name, name)
    path.write_bytes(content)
    return path


@cache
def _code_folder(digest: bytes) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="fedmerit-")
