"""A site's side of the valuation: two passes over its rows."""

import math
from dataclasses import replace

import numpy as np

from fedcore.models.tensors import Tensors
from fedcore.moments.feature_map import WIDTH, FeatureMap
from fedcore.moments.neighbours import ANCHORS, Neighbours, RowCounts
from fedcore.moments.residuals import OwnFit, label_codes
from fedcore.moments.upload import LEAST_NOISE, SKETCH_WIDTH, Moments
from fedcore.random_seeds import derive_seed
from fedcore.samples import Array, Samples

COMMON_EQUALITY = 1e-4


def summarise(feature_map: FeatureMap, samples: Samples, secret: int) -> Tensors:
    """The upload. `secret` seeds the noise, so it must stay at the site."""
    exact, random = exact_moments(feature_map, samples), np.random.default_rng(secret)
    sums = np.sqrt(exact.sums_noise)[:, None] * random.standard_normal(exact.sums.shape)
    products = random.normal(0, math.sqrt(exact.products_noise / 2), exact.products.shape)
    deviation = math.sqrt(LEAST_NOISE / exact.independent) * exact.rows
    sketch = exact.sketch + random.normal(0, deviation, SKETCH_WIDTH)
    sketch[exact.sketch_length :] = 0
    return replace(
        exact,
        sums=exact.sums + sums,
        products=exact.products + products + products.T,
        sketch=sketch,
    ).tensors()


def count_own_rows(feature_map: FeatureMap, samples: Samples) -> RowCounts:
    """What the site can say alone. The centre may find that fewer rows repeat others."""
    return RowCounts(*map(float, exact_moments(feature_map, samples).own_rows))


def exact_moments(feature_map: FeatureMap, samples: Samples) -> Moments:
    """Never to be sent: without noise they show which rows the site holds."""
    count, classes = len(samples), len(feature_map.schema.classes)
    fit, waves = OwnFit(feature_map, samples), _Waves(feature_map)
    anchors = np.sort(np.random.default_rng(feature_map.seed).permutation(count)[:ANCHORS])
    anchor_rows = feature_map.apply(samples.features, anchors)
    neighbours = Neighbours(anchors, anchor_rows.signature, count)
    # A rare label has a large residual, which would make its row easy to find in the sketch.
    limit = 2 * _root_mean_square(fit.residuals(anchor_rows, samples.labels[anchors]))
    total, residuals, energy, done = Moments.blank(classes), [], 0.0, 0
    for batch in feature_map.batches(samples.features, np.arange(count)):
        labels = samples.labels[done : (done := done + len(batch.features))]
        np.add.at(total.sums, labels, batch.features.astype(np.float64))
        total.products[:] += batch.features.T @ batch.features
        neighbours.add(batch.signature)
        residuals.append(residual := fit.residuals(batch, labels))
        clipped = residual / np.maximum(np.linalg.norm(residual, axis=1, keepdims=True) / limit, 1)
        total.sketch[:] += waves.summed(batch.signature, clipped)
        energy += float(np.square(clipped).sum())
    coincide = feature_map.chance_of_equality > COMMON_EQUALITY
    distinct, independent = neighbours.count(np.concatenate(residuals), coincide)
    total.counts[:] = samples.label_counts(classes)
    if np.count_nonzero(total.counts) == 1:
        independent = distinct
    total.own_rows[:] = np.rint([distinct, independent]).clip(1, count)
    between = (np.square(total.sums).sum(axis=1) / total.counts.clip(1)).sum()
    freedom = count - np.count_nonzero(total.counts)
    within = (np.trace(total.products) - between) / freedom / WIDTH if freedom > 10 else 1
    total.variance[0] = round(within, 2)
    total.sketch[:] /= math.sqrt(energy / count + 1e-12)
    return total


def _root_mean_square(vectors: Array) -> float:
    return math.sqrt(np.square(vectors).sum(axis=1).mean() + 1e-12)


class _Waves:
    """Random Fourier features: two rows add the same to a sketch as far as they are alike."""

    def __init__(self, feature_map: FeatureMap) -> None:
        random = np.random.default_rng(derive_seed(feature_map.seed, "waves"))
        shape = (feature_map.signature_width, SKETCH_WIDTH)
        self._frequencies = random.standard_normal(shape, np.float32)
        self._frequencies *= math.sqrt(2 / feature_map.bandwidth)
        code_shape = (label_codes(feature_map).shape[1], SKETCH_WIDTH)
        self._phases = random.uniform(0, 2 * np.pi, code_shape).astype(np.float32)

    def summed(self, signatures: Array, residuals: Array) -> Array:
        """Each class has its own phase, and each row adds a variance of its residual's square."""
        angles = signatures @ self._frequencies
        cosines, sines = residuals.T @ np.cos(angles), residuals.T @ np.sin(angles)
        mixed = cosines * np.cos(self._phases) - sines * np.sin(self._phases)
        return np.asarray(math.sqrt(2) * mixed.sum(axis=0))
