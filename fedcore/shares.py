"""Splitting a whole among sites."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from fedcore.assessment import SiteScore


def normalise(amounts: Mapping[str, float]) -> dict[str, float]:
    """Shares that sum to 1. A total of zero gives no shares at all, which callers must handle."""
    total = math.fsum(amounts.values())
    return {site: amount / total for site, amount in amounts.items()} if total > 0 else {}


def split_among_copies(amounts: Mapping[str, float], groups: Mapping[str, str]) -> dict[str, float]:
    """Sites that uploaded one model split one share: two get half of their own each."""
    sizes = Counter(groups.get(site) for site in amounts)
    return {
        site: amount / sizes[groups[site]] if groups.get(site) else amount
        for site, amount in amounts.items()
    }


def merits_of(scores: Sequence[SiteScore]) -> dict[str, float]:
    """When no site beats chance, the scores say nothing, and all without a fault count alike."""
    sound = [score for score in scores if score.finding.fault == "none"]
    if any(score.merit >= score.quality > 0 for score in sound):
        return {score.finding.site: score.merit for score in scores}
    return {score.finding.site: float(score.finding.fault == "none") for score in scores}
