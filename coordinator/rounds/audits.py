"""Who needs an audit outside the schedule, and which score stands for each site."""

from collections.abc import Mapping

from coordinator.records import Delivery, Round
from fedcore.messages.scoring import Scores, SiteScore


def unaudited(record: Round, marks: Mapping[str, str]) -> list[str]:
    """Accepted sites whose present data has had no audit: it is new, or they were away."""
    return sorted(
        site for site in record.accepted if marks.get(site) != record.stakes[site].claim.data_mark
    )


def changed_data(
    record: Round, audits: Mapping[str, Delivery], marks: Mapping[str, str]
) -> list[str]:
    """Audited sites that trained this round, or answered the audit, on other data than before."""
    return [
        site
        for site, audit in audits.items()
        if site in marks
        and (
            record.stakes[site].claim.data_mark != marks[site]
            or (not audit.absent and audit.data_mark != marks[site])
        )
    ]


def audited_marks(marks: Mapping[str, str], record: Round) -> dict[str, str]:
    """After `record`, the data on which each site last answered an audit.

    A site that declined has had its chance, and is not asked every round. One that was away is.
    """
    if not record.scores:
        return dict(marks)
    kept = {
        site: mark for site, mark in marks.items() if record.catch_up and site not in record.audits
    }
    return kept | {
        site: delivery.data_mark for site, delivery in record.audits.items() if not delivery.absent
    }


def standing_scores(earlier: Scores | None, record: Round) -> Scores | None:
    if not (earlier and record.scores and record.catch_up):
        return record.scores or earlier
    sites = {score.finding.site: score for score in earlier.sites}
    for score in record.scores.sites:
        sites[score.finding.site] = _still_a_copy(score, sites.get(score.finding.site))
    return Scores(sites=list(sites.values()), exam=record.scores.exam)


def _still_a_copy(score: SiteScore, earlier: SiteScore | None) -> SiteScore:
    """An audit of one site cannot show that it has stopped copying another."""
    if not (earlier and earlier.finding.copy_group):
        return score
    finding = score.finding.model_copy(update={"copy_group": earlier.finding.copy_group})
    return score.model_copy(update={"finding": finding})
