"""How many of a site's rows are its own, judged by the residuals of their nearest neighbours."""

import math
from typing import NamedTuple

import numpy as np

from fedcore.samples import Array

ANCHORS = 1024
NEIGHBOURS = 256
GAP = 0.25  # copies are this much nearer than the rows that follow them
COPY_CORRELATION = 0.7
# Collected rows reach this correlation with their nearest neighbour, and a little more in a large
# site. Each further step allows twice as many relatives: a faint likeness to many is natural too.
NATURAL_CORRELATION = 0.29
STEP = 0.06
FAINT = 0.05


class RowCounts(NamedTuple):
    """`distinct` counts plain copies once. `independent` does so for all rows made from others."""

    distinct: float
    independent: float


class Neighbours:
    """The nearest rows of a few anchor rows. All rows pass by once, so the cost is linear."""

    def __init__(self, anchors: Array, signatures: Array, rows: int) -> None:
        self._anchors, self._mean = anchors, signatures.mean(axis=0)
        centred = signatures - self._mean
        variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
        floor = 0.2 * variances.mean() + 1e-6
        self._whitening = directions / np.sqrt(variances.clip(0) + floor)
        self._points = self._whitened(signatures)
        self._kept = min(NEIGHBOURS, rows // 2)
        self._distances = np.empty((len(anchors), 0), np.float32)
        self._rows = np.empty((len(anchors), 0), np.int64)
        self._seen = 0

    def add(self, signatures: Array) -> None:
        points, first = self._whitened(signatures), self._seen
        self._seen += len(points)
        distances = self._points @ (-2 * points.T) + 2
        present = np.flatnonzero((self._anchors >= first) & (self._anchors < self._seen))
        distances[present, self._anchors[present] - first] = np.inf
        rows = np.broadcast_to(np.arange(first, self._seen), distances.shape)
        distances, rows = np.hstack([self._distances, distances]), np.hstack([self._rows, rows])
        kept = min(self._kept, distances.shape[1])
        nearest = np.argpartition(distances, kept - 1, axis=1)[:, :kept]
        self._distances = np.take_along_axis(distances, nearest, axis=1)
        self._rows = np.take_along_axis(rows, nearest, axis=1)

    def count(self, residuals: Array, rows_coincide: bool) -> RowCounts:
        if self._kept < 2:
            return RowCounts(self._seen, self._seen)
        order = np.argsort(self._distances, axis=1, kind="stable")
        near = np.take_along_axis(self._rows, order, axis=1)
        products = np.einsum("ac,akc->ak", residuals[self._anchors], residuals[near])
        energy = np.square(residuals).sum(axis=1)
        scales = (energy[self._anchors, None] + energy[near]) / 2 + 1e-12
        nearest = products[:, 0].mean() / max(scales[:, 0].mean(), energy.mean())
        natural = NATURAL_CORRELATION + max(0, 0.025 * math.log2(self._seen / 4000))
        surplus = nearest - 2 / math.sqrt(len(near)) - natural
        most = 2 ** (max(surplus, 0) / STEP) - 1

        copies = self._before_gap(np.take_along_axis(self._distances, order, axis=1))
        relatives = np.zeros(len(near))
        # Rows with many copies are judged apart from rows with few, or they would speak for all.
        groups = np.frexp(copies)[1]
        for group in np.unique(groups):
            members = groups == group
            relatives[members] = min(most, _relatives(products[members], scales[members]))
            pairs = members[:, None] & (np.arange(near.shape[1]) < copies[:, None])
            alike = products[pairs].sum() > COPY_CORRELATION * scales[pairs].sum()
            if rows_coincide or not alike:
                copies[members] = 0
        distinct, independent = 1 / (1 + copies), 1 / (1 + np.maximum(copies, relatives))
        return RowCounts(self._seen * distinct.mean(), self._seen * independent.mean())

    def _whitened(self, signatures: Array) -> Array:
        """On a sphere, or the most average rows would be everyone's neighbours."""
        points = (signatures - self._mean) @ self._whitening
        points = np.pad(points, [(0, 0), (0, 1)], constant_values=2)
        return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))

    def _before_gap(self, squares: Array) -> Array:
        """How many neighbours of each anchor lie before a jump in distance."""
        distances = np.sqrt(squares + 2e-5)  # rounding is no gap
        steps = distances[:, :-1] / distances[:, 1:]
        last = steps.shape[1] - (steps < GAP)[:, ::-1].argmax(axis=1)
        return np.where((steps < GAP).any(axis=1), last, 0)


def _relatives(products: Array, scales: Array) -> float:
    """Over how many neighbours the correlation lasts, however strong it is."""
    correlations, reach = products.sum(axis=0) / scales.sum(axis=0), 0
    while reach < len(correlations) and correlations[reach : 2 * reach + 1].mean() > FAINT:
        reach = 2 * reach + 1
    lasting = correlations[:reach] - FAINT
    return float(lasting.sum() ** 2 / (lasting @ lasting + 1e-9))
