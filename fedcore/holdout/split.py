"""Which of a site's samples are held out."""

from typing import NamedTuple

import numpy as np

from fedcore.messages.tasks import FEWEST_HELD
from fedcore.samples import Samples


class Split(NamedTuple):
    training: Samples
    holdout: Samples


def split_off(samples: Samples, size: int) -> Split:
    """Holds out up to `size` samples: those whose features have the lowest hashes.

    So the split outlasts a restart or a sorted file, repeats stay together whatever their labels,
    and a row that several sites have is on the same side at nearly all of them.
    """
    if not size:
        return Split(samples, samples.view(np.arange(0)))
    _, groups, repeats = np.unique(samples.feature_hashes, return_inverse=True, return_counts=True)
    fits = repeats <= size
    is_held = fits & (np.cumsum(repeats * fits) <= size)
    # The site must still train on every class that it claims.
    is_trained = np.isin(samples.labels, samples.labels[~is_held[groups]])
    is_held[groups[~is_trained]] = False
    if is_held.sum() < FEWEST_HELD:
        return split_off(samples, 0)
    held = is_held[groups]
    return Split(samples.view(np.flatnonzero(~held)), samples.view(np.flatnonzero(held)))
