"""Marginal value: what a site adds, on average, to the accuracy of a coalition of other sites."""

from collections.abc import Callable, Mapping

import numpy as np

from contribution_service.valuation.learning_curve import LearningCurve, evidence, halfway_rows
from contribution_service.valuation.shapley import shapley_values
from fedcore.models.tensors import Tensors
from fedcore.moments.feature_map import FeatureMap
from fedcore.moments.upload import Moments
from fedcore.moments.worth import Worth
from fedcore.random_seeds import derive_seed
from fedcore.samples import Array, Samples

AGREEMENT_SPREAD = 0.3  # how far from 1 a site's true agreement is expected to lie


def marginal_values(
    feature_map: FeatureMap,
    seeds: Samples,
    uploads: Mapping[str, Callable[[], Tensors]],
    worths: Mapping[str, Worth],
    credited: Mapping[str, int],
) -> dict[str, float]:
    """Shapley values, or 0 for a site that does harm. Shared rows count for each holder."""
    classes, values = len(feature_map.schema.classes), dict.fromkeys(uploads, 0.0)
    names = sorted(uploads)
    parts = np.zeros((len(names), 2, classes))
    for at, name in enumerate(names):
        counts = Moments.from_tensors(uploads[name](), classes).counts
        parts[at] = _evidence(counts / counts.sum(), worths[name], credited[name])
    well_labelled = parts[:, 1].clip(0).sum(axis=0)
    if not well_labelled.any():
        return values
    features = feature_map.apply(seeds.features, np.arange(len(seeds))).features
    curve = LearningCurve(well_labelled / well_labelled.sum(), halfway_rows(features, seeds.labels))
    found = shapley_values(parts, curve.gain, derive_seed(feature_map.seed, "coalitions"))
    for name, value in zip(names, found, strict=True):
        # Accuracy levels off, so a large site would hardly feel a failed check in its rows alone.
        values[name] = max(0.0, float(value)) * worths[name].other_factor
    return values


def _evidence(class_mix: Array, worth: Worth, credited: int) -> Array:
    rows = min(worth.rows - worth.repeated, credited) * worth.other_factor
    if worth.agreement is None or worth.agreement_error is None:
        return evidence(rows * class_mix, 1)
    # A small site's agreement is mostly noise, and is believed only as far as it is not.
    belief = 1 / (1 + (worth.agreement_error / AGREEMENT_SPREAD) ** 2)
    agreement = 1 + belief * (worth.agreement - 1)
    return evidence(rows * class_mix, float(np.clip(agreement, -1, 1)))
