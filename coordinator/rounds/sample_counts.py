"""How much of a claimed sample count is believed. No audit can prove one."""

from collections.abc import Iterable

from coordinator.store.records import Member, SampleCount
from fedcore.settings import Settings


def sample_counts(members: Iterable[Member], settings: Settings) -> dict[str, SampleCount]:
    """For every active site that has joined."""
    counts = {}
    for member in members:
        if member.claim and member.status == "active":
            counted = member.claim.counted(repeats=bool(settings.scoring.count_repeats))
            counts[member.name] = SampleCount(
                claim=member.claim,
                counted=counted,
                credited=min(counted, member.agreed_samples or counted),
                was_agreed=member.agreed_samples is not None,
            )
    if counts and (
        most := settings.rule.most_unagreed_samples([c.credited for c in counts.values()])
    ):
        counts |= {
            site: count.model_copy(update={"credited": most})
            for site, count in counts.items()
            if not count.was_agreed and count.credited > most
        }
    return counts
