"""How many of a site's rows are its own, judged by the residuals of their nearest neighbours."""

import math
from typing import NamedTuple

import numpy as np

from fedcore.samples import Array

ANCHORS = 1024
NEIGHBOURS = 256
GAP = 0.25  # copies are this much nearer than the rows that follow them
LOOSE_GAP = 0.7
CLUSTERED_SHARE = 0.15
COPY_CORRELATION = 0.7
ABRUPT_FALL = 0.6
WHOLE_CLASS = 0.6  # of its rows
NATURAL_CORRELATION = 0.29
# Each such step above the natural allows twice as many relatives: a faint likeness to many rows
# is natural too.
STEP = 0.06
LEAST_RESIDUAL = 0.15  # of the labels' variance
FAINT = 0.05


class RowCounts(NamedTuple):
    """`distinct` counts plain copies once. `independent` does so for all rows made from others."""

    distinct: float
    independent: float


class SeedFacts(NamedTuple):
    """What the seeds show to be natural in this kind of data."""

    rows: int
    correlation: float  # with the nearest neighbour. It is high if labels follow a sharp rule.
    rows_coincide: bool  # as in a table of few columns, where equal rows are no sign of copying

    def natural_correlation(self, rows: int) -> float:
        """More rows lie closer together, and so share more of what the fit has missed."""
        usual = NATURAL_CORRELATION + 0.025 * max(0, math.log2(rows / 4000))
        return max(usual, self.correlation + 0.05 * max(0, math.log2(rows / self.rows)))


class Neighbours:
    """The nearest rows of a few anchor rows. All rows pass by once, so the cost is linear."""

    def __init__(self, anchors: Array, signatures: Array, rows: int) -> None:
        self._anchors, self._mean = anchors, signatures.mean(axis=0)
        centred = signatures - self._mean
        variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
        floor = 0.2 * variances.mean() + 1e-6
        self._whitening = directions / np.sqrt(variances.clip(0) + floor)
        self._points = self._whitened(signatures)
        self._kept = min(NEIGHBOURS, max(1, rows // 2))
        self._distances = np.empty((len(anchors), 0), np.float32)
        self._rows = np.empty((len(anchors), 0), np.int64)
        self._seen = 0

    def add(self, signatures: Array) -> None:
        points, first = self._whitened(signatures), self._seen
        self._seen += len(points)
        # The nearest rows so far, then the new ones. This matrix is most of a summary's cost.
        earlier = self._rows.shape[1]
        distances = np.empty((len(self._points), earlier + len(points)), np.result_type(points))
        distances[:, :earlier], new = self._distances, distances[:, earlier:]
        np.matmul(self._points, -2 * points.T, out=new)
        new += 2
        present = np.flatnonzero((self._anchors >= first) & (self._anchors < self._seen))
        new[present, self._anchors[present] - first] = np.inf
        kept = min(self._kept, distances.shape[1])
        nearest = np.argpartition(distances, kept - 1, axis=1)[:, :kept]
        self._distances = np.take_along_axis(distances, nearest, axis=1)
        rows, (anchors, places) = nearest + (first - earlier), np.nonzero(nearest < earlier)
        rows[anchors, places] = self._rows[anchors, nearest[anchors, places]]
        self._rows = rows

    def nearest_correlation(self, residuals: Array, labels: Array) -> float:
        """Of a row's residual with its nearest neighbour's."""
        products, scales = self._pairs(residuals, self._distances.argmin(axis=1, keepdims=True))
        # Where the fit leaves next to nothing, what it leaves is smooth, and no sign of copying.
        least = LEAST_RESIDUAL * (1 - np.square(np.bincount(labels) / len(labels)).sum())
        mean_square = np.square(residuals).sum(axis=1).mean()
        return _surely(products, max(scales.mean(), mean_square, least))

    def count(self, residuals: Array, labels: Array, seeds: SeedFacts) -> RowCounts:
        if self._kept < 2:
            return RowCounts(self._seen, self._seen)
        order = np.argsort(self._distances, axis=1, kind="stable")
        squares = np.take_along_axis(self._distances, order, axis=1)
        products, scales = self._pairs(residuals, order)
        evidence = self.nearest_correlation(residuals, labels)
        # Copies of easy rows have small residuals, which those of the other rows would drown.
        clustered = _before_gap(squares, LOOSE_GAP) > 0
        if clustered.mean() > CLUSTERED_SHARE and not seeds.rows_coincide:
            evidence = max(evidence, _surely(products[clustered, 0], scales[clustered, 0].mean()))
        most = 2 ** (max(0, evidence - seeds.natural_correlation(self._seen)) / STEP) - 1
        copies, relatives = _before_gap(squares, GAP).astype(float), np.zeros(len(order))
        # Rows with many copies, and the largest class, are judged apart from the rest.
        groups = 2 * np.frexp(copies)[1] + (labels[self._anchors] == np.bincount(labels).argmax())
        class_sizes = np.bincount(labels)[labels[self._anchors]]
        for group in np.unique(groups):
            members = groups == group
            relatives[members] = min(most, _relatives(products[members], scales[members]))
            pairs = members[:, None] & (np.arange(self._kept) < copies[:, None])
            alike = products[pairs].sum() > COPY_CORRELATION * scales[pairs].sum()
            if seeds.rows_coincide or not alike:
                copies[members] = 0
            if not seeds.rows_coincide:
                abrupt = _before_fall(products[members], scales[members])
                # Where classes are many and small, likeness also ends abruptly with the class.
                if abrupt + 1 < WHOLE_CLASS * np.median(class_sizes[members]):
                    copies[members] = copies[members].clip(min(most, abrupt))
        distinct, independent = 1 / (1 + copies), 1 / (1 + np.maximum(copies, relatives))
        return RowCounts(self._seen * distinct.mean(), self._seen * independent.mean())

    def _whitened(self, signatures: Array) -> Array:
        """On a sphere, or the most average rows would be everyone's neighbours."""
        points = (signatures - self._mean) @ self._whitening
        points = np.pad(points, [(0, 0), (0, 1)], constant_values=2)
        return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))

    def _pairs(self, residuals: Array, positions: Array) -> tuple[Array, Array]:
        """The products of each anchor's residual with those neighbours', and their mean squares."""
        near, energy = (
            np.take_along_axis(self._rows, positions, axis=1),
            np.square(residuals).sum(1),
        )
        products = np.einsum("ac,akc->ak", residuals[self._anchors], residuals[near])
        return products, (energy[self._anchors, None] + energy[near]) / 2 + 1e-12


def _surely(products: Array, scale: float) -> float:
    """A correlation, less what chance may have added."""
    return float(products.mean() / scale - 2 / math.sqrt(len(products)))


def _before_gap(squares: Array, gap: float) -> Array:
    """How many neighbours of each anchor lie before a jump in distance."""
    distances = np.sqrt(squares + 2e-5)  # rounding is no gap
    is_gap = distances[:, :-1] < gap * distances[:, 1:]
    return np.where(is_gap.any(axis=1), is_gap.shape[1] - is_gap[:, ::-1].argmax(axis=1), 0)


def _before_fall(products: Array, scales: Array) -> int:
    """How many neighbours are alike while as many after them are not. A natural likeness fades."""
    sums = np.cumsum([0, *products.sum(axis=0) / scales.sum(axis=0)])
    counts = np.arange(1, products.shape[1] // 2 + 1)
    falls = (2 * sums[counts] - sums[2 * counts]) / counts - 2 / math.sqrt(len(products))
    return int(counts[falls.argmax()]) if falls.max() > ABRUPT_FALL else 0


def _relatives(products: Array, scales: Array) -> float:
    """Over how many neighbours the correlation lasts, however strong it is."""
    correlations = products.sum(axis=0) / scales.sum(axis=0) - FAINT
    lasting = correlations[: np.argmax(np.cumsum([0, *correlations]))]
    return float(lasting.sum() ** 2 / (lasting @ lasting + 1e-9))
