"""Splitting a whole among sites."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from fedcore.messages.scoring import SiteScore


def normalise(amounts: Mapping[str, float]) -> dict[str, float]:
    """Shares that sum to 1. A total of zero gives no shares at all, which callers must handle."""
    total = math.fsum(amounts.values())
    return {site: amount / total for site, amount in amounts.items()} if total > 0 else {}


def copies_of(groups: Mapping[str, str]) -> dict[str, int]:
    """How many sites uploaded each site's model, itself included."""
    sizes = Counter(groups.values())
    return {site: sizes[group] if group else 1 for site, group in groups.items()}


def split_among_copies(amounts: Mapping[str, float], groups: Mapping[str, str]) -> dict[str, float]:
    """Sites that uploaded one model split one share: two get half of their own each."""
    copies = copies_of({site: groups.get(site, "") for site in amounts})
    return {site: amount / copies[site] for site, amount in amounts.items()}


def merits_of(scores: Sequence[SiteScore]) -> dict[str, float]:
    """When no site beats chance, the scores say nothing, and all without a fault count alike."""
    sound = [score for score in scores if score.finding.fault == "none"]
    if any(score.merit >= score.quality > 0 for score in sound):
        return {score.finding.site: score.merit for score in scores}
    return {score.finding.site: float(score.finding.fault == "none") for score in scores}
