"""What the screen is told of each site's past, since the contribution service remembers nothing."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from coordinator.records import Round
from fedcore.messages.scoring import Scores


def dossiers(recent: Iterable[Round], latest: Scores | None) -> dict[str, dict[str, Any]]:
    """Fields of `Submission`, by site."""
    known: dict[str, dict[str, Any]] = defaultdict(dict)
    for record in recent:
        for site, finding in record.findings.items():
            if finding.fault == "none":
                known[site]["previous_sketch"] = finding.sketch
            if finding.fault == "harmful":
                known[site]["did_harm"] = True
    for score in latest.sites if latest else []:
        known[score.finding.site] |= {
            "proven_quality": score.quality_low,
            "shares_doubted": score.shares_doubted,
        }
    return known
