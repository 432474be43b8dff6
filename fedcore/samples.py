"""Labelled samples, encoded by a schema."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
HASHED_BYTES = 1 << 24  # at a time


@dataclass(frozen=True)
class Samples:
    """Images are uint8 N×H×W×C and may be memory-mapped; table rows are float32 N×D."""

    features: Array
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "Samples":
        return Samples(self.features[rows], self.labels[rows])

    def view(self, rows: Array) -> "Samples":
        """Like `take`, but the features are read only as they are indexed: they may not fit."""
        return Samples(cast(Array, _Rows(self.features, rows)), self.labels[rows])

    @cached_property
    def feature_hashes(self) -> Array:
        """A number for each sample. Kept, since a simulated site is built anew for every task."""
        digests, step = bytearray(), max(1, HASHED_BYTES // self.features[:1].nbytes)
        for first in range(0, len(self), step):
            for row in np.ascontiguousarray(self.features[first : first + step]):
                digests += hashlib.blake2b(row.data, digest_size=8).digest()
        return np.frombuffer(digests, ">u8").astype(np.uint64)

    def label_counts(self, classes: int) -> list[int]:
        return [int(count) for count in np.bincount(self.labels, minlength=classes)]


class _Rows:
    """Some rows of an array. Index it by row, or give it to `np.asarray`."""

    def __init__(self, array: Array, rows: Array) -> None:
        self._array, self._rows = array, rows
        self.shape, self.ndim, self.dtype = (len(rows), *array.shape[1:]), array.ndim, array.dtype

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: int | slice | Array) -> Any:
        return self._array[self._rows[rows]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def concatenate(parts: list[Samples]) -> Samples:
    return Samples(
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.labels for part in parts]),
    )
