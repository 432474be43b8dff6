"""Labelled samples, encoded by a schema."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Samples:
    """Images are uint8 N×H×W×C and may be memory-mapped; table rows are float32 N×D."""

    features: Array
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "Samples":
        return Samples(self.features[rows], self.labels[rows])

    def label_counts(self, classes: int) -> list[int]:
        return [int(count) for count in np.bincount(self.labels, minlength=classes)]


def concatenate(parts: list[Samples]) -> Samples:
    return Samples(
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.labels for part in parts]),
    )
