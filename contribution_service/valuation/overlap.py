"""Which sites hold the same rows. A shared row adds the same to both sketches."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fedcore.moments.feature_map import CHANCE_LIKENESS, FeatureMap
from fedcore.moments.upload import LEAST_NOISE
from fedcore.samples import Array

FALSE_ALARMS = 1e-4  # for a whole federation
FIT_LEAVES = 0.9  # of the likeness of a shared row's residuals, since each site has its own fit
BLOCK = 256


class Overlap(NamedTuple):
    """`held_elsewhere` is the share of a site's rows that another holds, summed over the others."""

    held_elsewhere: float
    holders: list[int]  # their positions


def find_overlaps(sketches: Array, own_rows: Array, feature_map: FeatureMap) -> list[Overlap]:
    """`sketches` are means over rows, so an entry's variance is 1 ÷ `own_rows`."""
    count, lengths = len(sketches), np.count_nonzero(sketches, axis=1)
    threshold = -NormalDist().inv_cdf(FALSE_ALARMS / max(1, count * (count - 1) / 2))
    energies = np.pad(np.cumsum(np.square(sketches), axis=1), [(0, 0), (1, 0)]) + 1e-30
    variances, everyone = (1 + LEAST_NOISE) / own_rows, np.arange(count)
    overlaps = []
    for start in range(0, count, BLOCK):
        block = everyone[start : start + BLOCK, None]
        length = np.minimum(lengths[block], lengths)
        mine, theirs = energies[block, length], energies[everyone, length]
        products = sketches[start : start + BLOCK] @ sketches.T
        cosines = (products / np.sqrt(mine * theirs)).clip(0, 0.999)
        length = length.clip(1)
        # A table with few possible rows fills few of the sketch's dimensions.
        freedom = 1 / (1 / length + 30 * max(0, feature_map.chance_likeness - CHANCE_LIKENESS))
        alike = np.arctanh(cosines) * np.sqrt((freedom - 3).clip(0)) > threshold
        # What all rows of a population have in common makes sketches alike too. It does not
        # bring them closer than two separate samples would be.
        apart = variances[block] + variances
        distances = ((mine + theirs - 2 * products) / length).clip(1e-30)
        chance = 3 * feature_map.chance_likeness * np.sqrt(own_rows[block] * own_rows)
        closer = (1 - np.cbrt(distances / apart)) * np.sqrt(4.5 * freedom) > 3.5 * chance.clip(0, 1)
        common = np.sqrt(
            (1 - variances[block] * length / mine).clip(0, 0.9)
            * (1 - variances * length / theirs).clip(0, 0.9)
        )
        own = (1 + LEAST_NOISE) / FIT_LEAVES * (cosines - common) / (1 - common)
        shares = (own * np.sqrt(own_rows / own_rows[block])).clip(0, 1)
        shares *= alike & closer & (own * np.sqrt(freedom) > 3) & (block != everyone)
        overlaps += [Overlap(float(row.sum()), np.flatnonzero(row).tolist()) for row in shares]
    return overlaps
