"""How much each accepted upload counts in the joint model."""

import statistics

from coordinator.records import Round
from fedcore.messages.scoring import Scores
from fedcore.settings import ScoringSettings
from fedcore.shares import merits_of, normalise, split_among_copies


def aggregation_weights(
    record: Round, latest: Scores | None, scoring: ScoringSettings
) -> dict[str, float]:
    """Empty when no upload may count. `latest` is from an earlier round."""
    sites = record.accepted
    by_size = scoring.rule != "basic" and scoring.aggregation == "weighted"
    sizes = {site: float(record.stakes[site].credited) if by_size else 1.0 for site in sites}
    groups = {site: record.findings[site].copy_group for site in sites}
    if latest is None or scoring.aggregation == "mean":
        return normalise(split_among_copies(sizes, groups))
    merits = merits_of(latest.sites)
    # A site that joined since is taken for a usual one until it is scored.
    usual = statistics.median(merits.values()) if merits else 1.0
    amounts = {site: merits.get(site, usual) * size for site, size in sizes.items()}
    return normalise(split_among_copies(amounts, with_audit_copies(groups, latest)))


def with_audit_copies(groups: dict[str, str], scores: Scores | None) -> dict[str, str]:
    """Copying only the audit model would borrow another site's quality."""
    in_audit = (
        {score.finding.site: score.finding.copy_group for score in scores.sites} if scores else {}
    )
    return {site: group or in_audit.get(site, "") for site, group in groups.items()}
