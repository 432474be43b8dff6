"""A data set's rows in random order, from which each part of a split draws its own."""

import numpy as np

from fedcore.samples import Array


class RowsByClass:
    """A row is drawn again only once all of its class have been, and never twice in one draw."""

    def __init__(self, labels: Array, classes: int, random: np.random.Generator) -> None:
        self._random, self._labels = random, labels
        self._rows = [
            random.permutation(np.flatnonzero(labels == label)) for label in range(classes)
        ]
        self._drawn = np.zeros(classes, int)
        self.uses = np.zeros(len(labels), int)

    @property
    def sizes(self) -> Array:
        return np.array([len(rows) for rows in self._rows])

    @property
    def unused(self) -> Array:
        return np.asarray(np.maximum(self.sizes - self._drawn, 0))

    def sizes_without(self, rows: Array) -> Array:
        return np.asarray(self.sizes - np.bincount(self._labels[rows], minlength=len(self._rows)))

    def remove(self, counts: Array) -> Array:
        taken = [rows[:count] for rows, count in zip(self._rows, counts, strict=True)]
        self._rows = [rows[count:] for rows, count in zip(self._rows, counts, strict=True)]
        return self._random.permutation(np.concatenate(taken))

    def draw(self, counts: Array, without: Array) -> Array:
        """`without` are rows that have been drawn, and that this draw must not repeat."""
        parts = []
        for rows, first, count in zip(self._rows, self._drawn, counts, strict=True):
            part = rows[first : first + count]
            if len(part) < count:
                allowed = self._random.permutation(np.setdiff1d(rows, without))
                part = allowed[np.argsort(self.uses[allowed], kind="stable")[:count]]
            parts.append(part)
        drawn = self._random.permutation(np.concatenate(parts))
        self._drawn += counts
        self.uses[drawn] += 1
        return drawn


def apportion(total: int, weights: Array) -> Array:
    """Whole numbers in proportion to `weights` that sum to `total`."""
    bounds = np.rint(np.cumsum(weights) / np.sum(weights) * total).astype(int)
    return np.asarray(np.diff(bounds, prepend=0))


def within(counts: Array, most: Array) -> Array:
    """The same total, with what exceeds `most` moved to the classes that have room."""
    if not (excess := np.maximum(counts - most, 0).sum()):
        return counts
    return np.asarray(np.minimum(counts, most) + apportion(excess, np.maximum(most - counts, 0)))
