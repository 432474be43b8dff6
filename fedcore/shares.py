"""Splitting a whole among sites."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from fedcore.assessment import SiteScore


def normalise(amounts: Mapping[str, float]) -> dict[str, float]:
    """Shares that sum to 1. A total of zero gives no shares at all, which callers must handle."""
    total = math.fsum(amounts.values())
    return {site: amount / total for site, amount in amounts.items()} if total > 0 else {}


def split_among_copies(amounts: Mapping[str, float], groups: Mapping[str, str]) -> dict[str, float]:
    """Sites that uploaded one model share the least that any of them would get alone.

    With the least, a large site gains nothing by passing off a small one's work as its own.
    """
    members = defaultdict(list)
    for site, amount in amounts.items():
        if groups.get(site):
            members[groups[site]].append(amount)
    each = {group: min(alone) / len(alone) for group, alone in members.items()}
    return {site: each.get(groups.get(site, ""), amount) for site, amount in amounts.items()}


def merits_of(scores: Sequence[SiteScore]) -> dict[str, float]:
    """When no site beats chance, the scores say nothing, and all without a fault count alike."""
    sound = [score for score in scores if score.finding.fault == "none"]
    if any(score.merit and score.quality_low > 0 for score in sound):
        return {score.finding.site: score.merit for score in scores}
    return {score.finding.site: float(score.finding.fault == "none") for score in scores}
