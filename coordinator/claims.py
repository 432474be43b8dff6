"""How much of a claimed sample count is believed. No audit can prove one."""

import statistics
from collections.abc import Iterable

from coordinator.records import Member, Stake
from fedcore.settings import ScoringSettings
from fedcore.tasks import Claim

# With the luck of an audit on top, a false count still gains less than threefold.
MEDIANS_WITHOUT_AGREEMENT = 2.5


def stakes_of(members: Iterable[Member], scoring: ScoringSettings) -> dict[str, Stake]:
    """For every active site that has joined."""
    stakes, unagreed = {}, set()
    for member in members:
        if member.claim and member.status == "active":
            counted = member.claim.counted(repeats=bool(scoring.count_repeats))
            stakes[member.name] = _within_agreement(member.claim, counted, member.agreed_samples)
            if member.agreed_samples is None:
                unagreed.add(member.name)
    if scoring.rule != "audited" or not unagreed:
        return stakes
    # The lower median, so that one liar among two sites does not set its own cap.
    median = statistics.median_low(stake.credited for stake in stakes.values())
    cap = int(MEDIANS_WITHOUT_AGREEMENT * median)
    return {
        site: _capped(stake.claim, cap) if site in unagreed and stake.credited > cap else stake
        for site, stake in stakes.items()
    }


def _within_agreement(claim: Claim, counted: int, agreed: int | None) -> Stake:
    if agreed is None or counted <= agreed:
        return Stake(claim=claim, credited=counted)
    doubt = f"Claims {claim.samples:,} samples, but {agreed:,} were agreed."
    return Stake(claim=claim, credited=agreed, doubt=doubt)


def _capped(claim: Claim, cap: int) -> Stake:
    doubt = (
        f"Claims {claim.samples:,} samples with no agreed count, so it is credited with "
        f"{cap:,}, {MEDIANS_WITHOUT_AGREEMENT} times the median."
    )
    return Stake(claim=claim, credited=cap, doubt=doubt)
