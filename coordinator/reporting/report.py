"""`report.json`, from the run store alone."""

from collections import defaultdict
from dataclasses import dataclass, field

from coordinator.claims import in_hindsight
from coordinator.contributions import contributions, earnings
from coordinator.exclusion import describe_refusals
from coordinator.ledger import Ended
from coordinator.records import Member, Round, Stake
from coordinator.store import RunStore
from fedcore.messages.reports import Earning, Flag, ModelReport, Report, RoundReport, SiteReport
from fedcore.messages.scoring import ExamClass, Finding, Measurement, SiteScore
from fedcore.settings import Settings
from fedcore.text import counted


@dataclass
class _History:
    accepted: int = 0
    refusals: list[Finding] = field(default_factory=list)
    twins: set[str] = field(default_factory=set)
    stake: Stake | None = None
    doubt: str = ""
    score: SiteScore | None = None
    data_changes: int = 0


def round_report(record: Round) -> RoundReport:
    return RoundReport(
        round=record.number,
        seconds=record.seconds,
        test_accuracy=record.measurement.accuracy,
        scored=record.scores is not None,
        weights=record.weights,
        refused={
            site: found.detail for site, found in record.findings.items() if found.fault != "none"
        },
        excluded={site: exclusion.reason for site, exclusion in record.exclusions.items()},
    )


def build_report(store: RunStore, settings: Settings) -> Report:
    """It names a final model once the run is over, and no longer if it is given more rounds."""
    members, scoring, end = store.members(), settings.scoring, store.latest_event("end")
    planned = settings.training.rounds
    model_sha256 = end.model_sha256 if isinstance(end, Ended) and end.rounds == planned else ""
    histories = {site: _History() for site in members}
    rounds = []
    exam: list[ExamClass] = []
    measurement = Measurement()
    for record in store.committed_rounds():
        rounds.append(round_report(record))
        _extend(histories, record, members)
        measurement, exam = record.measurement, record.scores.exam if record.scores else exam
    earned = earnings(store.committed_rounds(), members, scoring.rule)
    shares = contributions(earned)
    notes = _exam_notes(exam, scoring.samples_per_class)
    if scoring.rule == "audited" and scoring.count_repeats:
        notes.append("Repeated samples were credited like any others (scoring.count_repeats).")
    if stalled := [str(entry.round) for entry in rounds if not entry.weights]:
        notes.append(
            f"No upload counted in round {', '.join(stalled)}, so the model stayed as it was."
        )
    return Report(
        rule=scoring.rule,
        model=ModelReport(
            sha256=model_sha256,
            test_accuracy=measurement.accuracy,
            balanced_accuracy=measurement.balanced_accuracy,
            class_accuracy=measurement.class_accuracy,
        ),
        rounds=rounds,
        sites=[
            _site_report(
                members[site], histories[site], shares.get(site, 0.0), earned.get(site, [])
            )
            for site in members
        ],
        exam=exam,
        notes=notes,
    )


def _extend(histories: dict[str, _History], record: Round, members: dict[str, Member]) -> None:
    groups = defaultdict(set)
    for site, stake in record.stakes.items():
        histories[site].stake = settled = in_hindsight(stake, members[site])
        # A later, truthful claim does not hide an earlier one.
        histories[site].doubt = settled.doubt or histories[site].doubt
    for site in record.changed_data:
        histories[site].data_changes += 1
    for site, finding in record.findings.items():
        history = histories[site]
        if finding.fault == "none":
            history.accepted += 1
        else:
            history.refusals.append(finding)
    scores = record.scores.sites if record.scores else []
    for score in scores:
        histories[score.finding.site].score = score
    for finding in (*record.findings.values(), *(score.finding for score in scores)):
        if finding.copy_group:
            groups[finding.copy_group].add(finding.site)
    for group in groups.values():
        for site in group:
            histories[site].twins |= group - {site}


def _site_report(
    member: Member, history: _History, contribution: float, lines: list[Earning]
) -> SiteReport:
    score = history.score or SiteScore(finding=Finding(site=member.name))
    stake = history.stake
    raised: dict[Flag, object] = {
        "count": history.doubt,
        "shares": score.shares_doubted,
        "copy": history.twins,
    }
    return SiteReport(
        name=member.name,
        status=member.status,
        reason=member.reason or _remarks(history, score),
        contribution=contribution,
        samples_claimed=stake.claim.samples if stake else 0,
        samples_credited=stake.credited if stake else 0,
        samples_agreed=member.agreed_samples,
        rounds_accepted=history.accepted,
        earnings=lines,
        flags=[flag for flag, is_raised in raised.items() if is_raised],
        **score.model_dump(
            include={"examined", "quality", "quality_low", "quality_high", "classes"}
        ),
    )


def _remarks(history: _History, score: SiteScore) -> str:
    """Why an active site earns less than quality × claimed samples. Empty if it does not."""
    remarks = []
    if history.twins:
        # A site's own statement has this text, so it names no other.
        twins = counted(len(history.twins), "other site")
        remarks.append(f"Uploaded a copy of the same model as {twins}; they split one share.")
    if history.data_changes:
        times = counted(history.data_changes, "time")
        remarks.append(f"Its data changed {times}, and it was audited again.")
    if stake := history.stake:
        remarks.append(history.doubt)
        if not stake.doubt and (repeats := stake.claim.samples - stake.credited):
            remarks.append(f"{repeats:,} of its samples repeat others, and are not credited.")
    remarks += describe_refusals(history.refusals)
    if score.finding.fault != "none":
        remarks.append(f"The model that it was scored on {score.finding.detail}.")
    return " ".join(filter(None, [*remarks, score.note]))


def _exam_notes(exam: list[ExamClass], wanted: int) -> list[str]:
    short = [f"{entry.name} ({entry.generated})" for entry in exam if entry.generated < wanted]
    if not short:
        return []
    return [
        f"The generator gave fewer than {wanted} samples of {', '.join(short)}. "
        "A class with very few was examined on its seed samples."
    ]
