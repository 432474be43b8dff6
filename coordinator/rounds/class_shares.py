"""How common each class is in the federation."""

from collections.abc import Collection, Mapping

import numpy as np

from coordinator.store.records import SampleCount
from fedcore.messages.valuation import SiteWorth


def class_shares(
    counts: Mapping[str, SampleCount], worths: Mapping[str, SiteWorth], doubted: Collection[str]
) -> list[float]:
    """A site counts by what its samples are worth, unless it is doubted. No share is zero."""
    total = np.zeros(())
    for site, count in sorted(counts.items()):
        size = min(count.credited, worths[site].effective_samples if site in worths else np.inf)
        labels = np.array(count.claim.label_counts)
        total = total + (site not in doubted) * size * labels / labels.sum()
    shares: list[float] = ((total + 1) / (total + 1).sum()).tolist()
    return shares
