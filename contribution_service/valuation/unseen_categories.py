"""Credit for labels that rest on categories which the seeds lack.

Neither the feature map nor the exam can see such a site tell its classes apart, so it would pass
for one that guesses.
"""

import math
from dataclasses import dataclass

import numpy as np

from contribution_service.valuation.agreement import Agreement
from fedcore.moments.feature_map import FITTED_SEEDS, FeatureMap
from fedcore.moments.own_categories import open_columns
from fedcore.moments.upload import Moments
from fedcore.samples import Array, Samples

LEAST_EXPLAINED = 0.02
CREDIT_ERROR = 1 / 3  # one site's categories may well part the classes less than the others' do


@dataclass(frozen=True)
class CategoryWeight:
    """How much of the seeds' labels their features explain, and the open columns' part in that."""

    explained: float
    part: float

    @classmethod
    def of(cls, feature_map: FeatureMap, seeds: Samples) -> "CategoryWeight":
        if not (columns := list(open_columns(feature_map.schema))):
            return cls(LEAST_EXPLAINED, 0)
        rows = np.random.default_rng(feature_map.seed).permutation(len(seeds))[:FITTED_SEEDS]
        blanked = seeds.features.copy()
        for features in columns:
            blanked[:, features] = 0
        whole, rest = (
            _explained(feature_map.apply(features, rows).features, seeds.labels[rows])
            for features in (seeds.features, blanked)
        )
        whole = max(whole, LEAST_EXPLAINED)
        return cls(whole, float(np.clip(1 - rest / whole, 0, 1)))

    def credit(self, moments: Moments) -> float:
        """Added to a site's agreement. Whatever the site says, it is no more than `part`.

        The root makes it fall as agreement does, in proportion to the labels that are guessed.
        """
        share, explained = moments.own_categories
        return float(share * min(self.part, math.sqrt(self.part * explained / self.explained)))


def credited(agreement: Agreement, credit: float) -> Agreement:
    error = math.hypot(agreement.error, CREDIT_ERROR * credit)
    return Agreement(agreement.value + credit, error, agreement.separation + credit)


def _explained(white: Array, labels: Array) -> float:
    """The variance between the class means, less what chance gives."""
    centred, classes = white - white.mean(axis=0), np.unique(labels)
    sums = np.stack([centred[labels == one].sum(axis=0) for one in classes])
    between = np.square(sums).sum(axis=1) @ (1 / np.bincount(labels)[classes])
    return float(between - (len(classes) - 1) * centred.var(axis=0).sum()) / len(labels)
