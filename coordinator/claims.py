"""How much of a claimed sample count is believed. No audit can prove one."""

import statistics
from collections.abc import Iterable

from coordinator.records import Member, Stake
from fedcore.messages.tasks import Claim
from fedcore.settings import ScoringSettings

# With the luck of an audit on top, a false count still gains less than threefold.
MEDIANS_WITHOUT_AGREEMENT = 2.5


def stakes_of(members: Iterable[Member], scoring: ScoringSettings) -> dict[str, Stake]:
    """For every active site that has joined."""
    repeats = bool(scoring.count_repeats)
    stakes = {
        member.name: _stake(
            member.claim, member.claim.counted(repeats=repeats), member.agreed_samples
        )
        for member in members
        if member.claim and member.status == "active"
    }
    if scoring.rule != "audited" or not stakes:
        return stakes
    # The lower median, so that one liar among two sites does not set its own cap.
    median = statistics.median_low(stake.credited for stake in stakes.values())
    cap = int(MEDIANS_WITHOUT_AGREEMENT * median)
    return {site: _capped(stake, cap) for site, stake in stakes.items()}


def in_hindsight(stake: Stake, member: Member) -> Stake:
    """A count that was agreed later also settles the rounds that had none."""
    if stake.unagreed is None or member.agreed_samples is None:
        return stake
    return _stake(stake.claim, stake.unagreed, member.agreed_samples)


def _stake(claim: Claim, counted: int, agreed: int | None) -> Stake:
    if agreed is None:
        return Stake(claim=claim, credited=counted, unagreed=counted)
    if counted <= agreed:
        return Stake(claim=claim, credited=counted)
    doubt = f"Claims {claim.samples:,} samples, but {agreed:,} were agreed."
    return Stake(claim=claim, credited=agreed, doubt=doubt)


def _capped(stake: Stake, cap: int) -> Stake:
    if stake.unagreed is None or stake.credited <= cap:
        return stake
    doubt = (
        f"Claims {stake.claim.samples:,} samples with no agreed count, so it is credited with "
        f"{cap:,}, {MEDIANS_WITHOUT_AGREEMENT} times the median."
    )
    return stake.model_copy(update={"credited": cap, "doubt": doubt})
