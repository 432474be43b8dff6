"""Splitting a whole among sites."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from fedcore.ledger.entries import Score
from fedcore.messages.reports import Earning
from fedcore.messages.scoring import INTERVAL_SIGMAS, SiteScore

Earnings = dict[str, list[Earning]]


def points_of(lines: Iterable[Earning]) -> float:
    return math.fsum(line.points for line in lines)


def total_points(sites: Iterable[Sequence[Earning]]) -> float:
    """Held lines are no part of it."""
    return points_of(line for lines in sites for line in lines if not line.held)


def contributions(earned: Earnings) -> dict[str, float]:
    """They sum to 1, or are empty while nobody has earned anything that is not held."""
    return normalise({site: total_points([lines]) for site, lines in earned.items()})


def normalise(amounts: Mapping[str, float]) -> dict[str, float]:
    """Shares that sum to 1. A total of zero gives no shares at all, which callers must handle."""
    total = math.fsum(amounts.values())
    return {site: amount / total for site, amount in amounts.items()} if total > 0 else {}


def copies_of(groups: Mapping[str, str]) -> dict[str, int]:
    """How many sites uploaded each site's model, itself included."""
    sizes = Counter(groups.values())
    return {site: sizes[group] if group else 1 for site, group in groups.items()}


class Sharing(Protocol):
    @property
    def sharing_group(self) -> str: ...

    @property
    def shared_with_each(self) -> float: ...


def own_part(held_elsewhere: float) -> float:
    """Each row is split evenly among its holders. `held_elsewhere` is summed over the others."""
    return 1 - held_elsewhere / max(2, 1 + held_elsewhere)


def own_parts(present: Mapping[str, Sharing]) -> dict[str, float]:
    """A holder that is absent, or has forfeited its pay, takes nothing from the others."""
    holders = copies_of({site: one.sharing_group for site, one in present.items()})
    return {
        site: own_part(one.shared_with_each * (holders[site] - 1)) for site, one in present.items()
    }


def copy_group(in_round: str, score: Score | None) -> str:
    """Copying only the audit model would borrow another site's quality, so that counts too."""
    return in_round or (score.copy_group if score else "")


def merits_of(scores: Mapping[str, Score | SiteScore]) -> dict[str, float]:
    """When no site beats chance, the scores say nothing, and all without a fault count alike."""
    if any(one.fault == "none" and one.merit >= one.quality > 0 for one in scores.values()):
        return {site: score.merit for site, score in scores.items()}
    return {site: float(score.fault == "none") for site, score in scores.items()}


def standard_error(score: Score | SiteScore) -> float:
    """An interval is cut off at -1 and 1, so its longer arm is the one to go by."""
    longer = max(score.quality - score.quality_low, score.quality_high - score.quality)
    return longer / INTERVAL_SIGMAS
