"""The default rule: every upload is screened, and a fresh model from each site sits the exam."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fedcore.ledger.entries import Site
from fedcore.ledger.state import LedgerState, Refusal
from fedcore.payment import version_1
from fedcore.rules.rule import Payment, Rule
from fedcore.text import counted

if TYPE_CHECKING:
    from fedcore.settings import ScoringSettings

STRIKES = 3
STRIKE_WINDOW = 10
# With the luck of an audit on top, a false count still gains less than threefold.
MEDIANS_WITHOUT_AGREEMENT = 2.5
# An honest participant cannot send these as an audit model, whatever its data.
PROOF_IN_AUDIT = {"wrong_start", "unchanged", "noise", "oversized"}


class Audited(Rule):
    examines = "audit"
    screens = True
    summary = (
        "Shares follow quality × samples × rounds. Quality is how well a model learns from one "
        "site's data: 0 is guessing, 1 is perfect."
    )
    payments = {
        1: Payment(
            "points = accepted rounds × credited samples × merit ÷ sites that uploaded the same "
            "model. An audit gives the merit of the rounds since the one before. A site that is "
            "caught cheating forfeits its points.",
            version_1.earnings,
            version_1.credited,
        ),
    }

    def thresholds(self, scoring: ScoringSettings, classes: int) -> dict[str, float]:
        return super().thresholds(scoring, classes) | {
            "strikes": STRIKES,
            "strike_window": STRIKE_WINDOW,
            "medians_without_agreement": MEDIANS_WITHOUT_AGREEMENT,
        }

    def most_unagreed_samples(self, counts: Sequence[int]) -> int | None:
        # The lower median, so that one liar among two sites does not set its own cap.
        return int(MEDIANS_WITHOUT_AGREEMENT * statistics.median_low(counts))

    def exclusions(self, ledger: LedgerState, sites: Mapping[str, Site]) -> dict[str, str]:
        exclusions = super().exclusions(ledger, sites)
        for name, site in sites.items():
            first = max(site.answerable_from, ledger.rounds - STRIKE_WINDOW + 1)
            # Training can diverge and machines can fail, so an invalid upload only costs its round.
            strikes = [
                one
                for one in ledger.refusals[name]
                if one.round >= first and one.fault != "invalid"
            ]
            proven = any(one.in_audit and one.fault in PROOF_IN_AUDIT for one in strikes)
            if proven or len(strikes) >= STRIKES:
                exclusions[name] = _describe(strikes)
        return exclusions


def _describe(strikes: Sequence[Refusal]) -> str:
    sentences = describe_refusals(strikes)
    if audits := [one for one in strikes if one.in_audit]:
        again = any(one.fault == audits[-1].fault and not one.in_audit for one in strikes)
        sentences.append(
            "So was its audit model." if again else f"Its audit model {audits[-1].detail}."
        )
    return " ".join(sentences)


def describe_refusals(refusals: Sequence[Refusal]) -> list[str]:
    """A sentence for each kind of fault in a round's upload, the commonest first."""
    uploads = [one for one in refusals if not one.in_audit]
    details = {one.fault: one.detail for one in uploads}
    return [
        f"In {counted(times, 'round')} its upload {details[fault]}."
        for fault, times in Counter(one.fault for one in uploads).most_common()
    ]
