"""Which sites are excluded at the end of a round, and why."""

from collections import Counter
from collections.abc import Mapping, Sequence

from coordinator.records import Exclusion, Member, Round
from fedcore.messages.scoring import Fault, Finding
from fedcore.settings import ScoringSettings
from fedcore.text import counted

STRIKES = 3
STRIKE_WINDOW = 10
# An honest participant cannot send these as an audit model, whatever its data.
PROOF_IN_AUDIT: set[Fault] = {"wrong_start", "unchanged", "noise", "oversized"}
# Training can diverge and machines can fail, so an invalid upload only costs its round.
NO_STRIKE: set[Fault] = {"none", "invalid"}


def decide_exclusions(
    recent: Sequence[Round], members: Mapping[str, Member], scoring: ScoringSettings, classes: int
) -> dict[str, Exclusion]:
    """`recent` ends with the round that is being committed."""
    if scoring.rule == "none":
        return {}
    exclusions = _under_threshold(recent[-1], scoring, classes)
    if scoring.rule == "audited":
        exclusions |= _on_evidence(recent[-STRIKE_WINDOW:], members)
    return {
        site: exclusions[site] for site in sorted(exclusions) if members[site].status == "active"
    }


def _under_threshold(record: Round, scoring: ScoringSettings, classes: int) -> dict[str, Exclusion]:
    threshold = scoring.exclusion_threshold
    if threshold is None and scoring.rule == "basic":
        threshold = 0.5 / classes  # half of what guessing scores
    if not threshold or not record.scores:
        return {}
    return {
        score.finding.site: Exclusion(
            reason=f"Scored {score.quality:.3f} in round {record.number}, "
            f"under the threshold of {threshold:.3f}.",
        )
        for score in record.scores.sites
        if score.examined and score.quality < threshold
    }


def _on_evidence(recent: Sequence[Round], members: Mapping[str, Member]) -> dict[str, Exclusion]:
    in_rounds: dict[str, list[Finding]] = {site: [] for site in members}
    in_audits: dict[str, list[Finding]] = {site: [] for site in members}
    for record in recent:
        audits = [score.finding for score in record.scores.sites] if record.scores else []
        for findings, strikes in ((record.findings.values(), in_rounds), (audits, in_audits)):
            for finding in findings:
                answerable = record.number >= members[finding.site].answerable_from
                if answerable and finding.fault not in NO_STRIKE:
                    strikes[finding.site].append(finding)
    exclusions = {}
    for site in members:
        proven = any(finding.fault in PROOF_IN_AUDIT for finding in in_audits[site])
        if proven or len(in_rounds[site]) + len(in_audits[site]) >= STRIKES:
            reason = _describe(in_rounds[site], in_audits[site])
            exclusions[site] = Exclusion(reason=reason)
    return exclusions


def _describe(in_rounds: list[Finding], in_audits: list[Finding]) -> str:
    sentences = describe_refusals(in_rounds)
    if in_audits:
        again = any(finding.fault == in_audits[-1].fault for finding in in_rounds)
        sentences.append(
            "So was its audit model." if again else f"Its audit model {in_audits[-1].detail}."
        )
    return " ".join(sentences)


def describe_refusals(findings: Sequence[Finding]) -> list[str]:
    """A sentence for each kind of fault, the commonest first."""
    details = {finding.fault: finding.detail for finding in findings}
    return [
        f"In {counted(times, 'round')} its upload {details[fault]}."
        for fault, times in Counter(finding.fault for finding in findings).most_common()
    ]
