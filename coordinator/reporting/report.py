"""`report.json`. All that members may see of it comes from the ledger alone."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from coordinator.store.entries import rules_entry
from coordinator.store.run_store import RunStore
from fedcore.ledger import entries
from fedcore.ledger.state import LedgerState
from fedcore.messages.reports import Earning, Flag, ModelReport, Report, RoundReport, SiteReport
from fedcore.messages.scoring import ClassResult, ExamClass
from fedcore.natural_order import natural_order
from fedcore.payment.shares import contributions, normalise
from fedcore.rules import RULES, earnings_of, payment_of
from fedcore.rules.audited import describe_refusals
from fedcore.settings import Settings
from fedcore.text import counted


@dataclass
class _History:
    accepted: int = 0
    twins: set[str] = field(default_factory=set)
    # Each different count that it has had, the latest last.
    counts: dict[tuple[int, int, int, bool], entries.Upload] = field(default_factory=dict)
    audited_data: str = ""
    data_changes: int = 0


def round_report(entry: entries.Round) -> RoundReport:
    uploads = entry.uploads
    return RoundReport(
        round=entry.number,
        seconds=entry.seconds,
        test_accuracy=entry.test_accuracy,
        scored=entry.scoring is not None,
        weights={site: one.weight for site, one in uploads.items() if one.weight is not None},
        refused={
            site: one.detail for site, one in uploads.items() if one.fault not in ("none", None)
        },
        excluded=entry.excluded,
        held=entry.held,
    )


def read_report(store: RunStore, settings: Settings, classes: int) -> tuple[LedgerState, Report]:
    """The members' report. Before the run begins, it is of the ledger as it would open."""
    opening: list[entries.Event] = [
        rules_entry(settings, classes),
        *(one.entry() for one in store.members().values()),
    ]
    # The settings may ask for more rounds than the ledger has been told of.
    planned = settings.training.rounds
    return _report_of(
        store.events() if store.ledger_head() else [*opening, *store.events()], planned
    )


def with_class_results(report: Report, store: RunStore, settings: Settings) -> Report:
    """Adds the results by class, which the ledger lacks since members may not see each other's."""
    classes: dict[str, list[ClassResult]] = {}
    exam: list[ExamClass] = []
    for entry in report.rounds:
        may_have_scores = (
            entry.scored or entry is report.rounds[-1]
        )  # late audits are with the last
        if may_have_scores and (record := store.committed_round(entry.round)) and record.scores:
            classes |= {
                score.finding.site: score.classes
                for score in record.scores.sites
                if score.fault == "none" or score.finding.site not in classes
            }
            exam = record.scores.exam
    last = store.committed_round(len(report.rounds))
    accuracies = last.measurement.class_accuracy if last else {}
    return report.model_copy(
        update={
            "model": report.model.model_copy(update={"class_accuracy": accuracies}),
            "sites": [
                site.model_copy(update={"classes": classes.get(site.name, [])})
                for site in report.sites
            ],
            "exam": exam,
            "notes": [*_exam_notes(exam, settings.scoring.samples_per_class), *report.notes],
        }
    )


def _report_of(events: Iterable[entries.Event], planned: int) -> tuple[LedgerState, Report]:
    """It names a final model once the run is over, and no longer if it is given more rounds."""
    ledger, rounds, last = LedgerState(), [], None
    histories: dict[str, _History] = defaultdict(_History)
    for event in events:
        if (
            isinstance(event, entries.Rules)
            and ledger.rules
            and event.version != ledger.rules.version
        ):
            for history in histories.values():  # each version marks data in its own way
                history.audited_data = ""
        ledger.add(event)
        if isinstance(event, entries.Round):
            rounds.append(round_report(last := event))
            _extend(histories, event)
    assert ledger.rules
    earned = earnings_of(ledger)
    shares, notes = contributions(earned), []
    if RULES[ledger.rules.rule].screens and ledger.rules.settings["scoring"].get("count_repeats"):
        notes.append("Repeated samples were credited like any others (scoring.count_repeats).")
    if stalled := [str(entry.round) for entry in rounds if not entry.weights]:
        notes.append(
            f"Too few uploads counted in round {', '.join(stalled)}, so the model stayed as it was."
        )
    marginals = _marginals(ledger)
    is_over = ledger.ends and ledger.ends[-1].rounds == planned
    return ledger, Report(
        rule=ledger.rules.rule,
        model=ModelReport(
            sha256=ledger.ends[-1].model_sha256 if is_over else "",
            test_accuracy=last.test_accuracy if last else None,
            balanced_accuracy=last.balanced_accuracy if last else None,
        ),
        rounds=rounds,
        sites=[
            _site_report(
                ledger,
                site,
                histories[name],
                shares.get(name, 0.0),
                marginals.get(name),
                earned.get(name, []),
            )
            for name, site in sorted(ledger.sites.items(), key=lambda item: natural_order(item[0]))
        ],
        exam=[],
        notes=notes,
    )


def _extend(histories: dict[str, _History], entry: entries.Round) -> None:
    for site, upload in entry.uploads.items():
        history, key = (
            histories[site],
            (upload.claimed, upload.counted, upload.credited, upload.was_agreed),
        )
        history.counts.pop(key, None)
        history.counts[key] = upload
        history.accepted += upload.fault == "none"
    for site, score in entry.scoring.scores.items() if entry.scoring else ():
        history = histories[site]
        history.data_changes += history.audited_data not in ("", score.data)
        history.audited_data = score.data
    groups = defaultdict(set)
    for findings in (entry.uploads, entry.scoring.scores if entry.scoring else {}):
        for site, finding in findings.items():
            if finding.copy_group:
                groups[finding.copy_group].add(site)
    for group in groups.values():
        for site in group:
            histories[site].twins |= group - {site}


def _site_report(
    ledger: LedgerState,
    site: entries.Site,
    history: _History,
    contribution: float,
    marginal: float | None,
    lines: list[Earning],
) -> SiteReport:
    score = payment_of(ledger).shown_score(ledger, site.name)
    counts = [(one, payment_of(ledger).credited(one, site)) for one in history.counts.values()]
    claimed, credited = (counts[-1][0].claimed, counts[-1][1]) if counts else (0, 0)
    # A later, truthful claim does not hide an earlier one.
    doubts = [_doubt(one, site, believed) for one, believed in counts if believed < one.counted]
    # Why an active site earns less than quality × claimed samples.
    remarks = []
    if history.twins:
        # A site's own statement has this text, so it names no other.
        twins = counted(len(history.twins), "other site")
        remarks.append(f"Uploaded a copy of the same model as {twins}; they split one share.")
    if history.data_changes:
        times = counted(history.data_changes, "time")
        remarks.append(f"Its data changed {times}, and it was audited again.")
    remarks += doubts[-1:]
    if counts and credited == counts[-1][0].counted < claimed:
        remarks.append(
            f"{claimed - credited:,} of its samples repeat others, and are not credited."
        )
    remarks += describe_refusals(ledger.refusals[site.name])
    if score.fault != "none":
        remarks.append(f"The model that it was scored on {score.detail}.")
    if waiting := sum(line.rounds for line in lines if line.held == "audit"):
        if site.name in ledger.passed and score.effective is None:
            remarks.append("It sent no summary of its data, which an audit needs to value it.")
        remarks.append(
            f"Its pay for {counted(waiting, 'round')} is held until the data that it trained on "
            "has passed an audit. Running join with that data, in this "
            "version of fedmerit, starts one, also after the run's end."
        )
    raised: dict[Flag, object] = {
        "count": doubts,
        "shares": score.shares_doubted,
        "copy": history.twins,
    }
    return SiteReport(
        name=site.name,
        status=site.shown_status,
        reason=_reason(site, [*remarks, score.note]),
        contribution=contribution,
        samples_claimed=claimed,
        samples_credited=credited,
        samples_agreed=site.agreed_samples,
        samples_effective=_effective(ledger, site, credited),
        marginal=marginal,
        rounds_accepted=history.accepted,
        earnings=[line for line in lines if not line.held],
        held=[line for line in lines if line.held],
        flags=[flag for flag, is_raised in raised.items() if is_raised],
        classes=[],
        **score.model_dump(include={"examined", "quality", "quality_low", "quality_high"}),
    )


def _effective(ledger: LedgerState, site: entries.Site, credited: int) -> float | None:
    """Of its latest data: by the audit of that, or else as it was valued for its last round."""
    upload, score = ledger.uploads.get(site.name), ledger.passed.get(site.name)
    if not upload or upload.effective is None:
        return None
    audited = score.effective if score and score.data == upload.data else None
    return min(credited, upload.effective if audited is None else audited) * upload.unshared


def _marginals(ledger: LedgerState) -> dict[str, float]:
    """Shares by Shapley value, among the sites whose pay is neither held nor forfeited."""
    values = {
        name: 0.0 if site.held or site.forfeited else score.marginal
        for name, site in ledger.sites.items()
        if (score := ledger.passed.get(name)) and score.marginal is not None
    }
    return values | normalise(values)


def _reason(site: entries.Site, remarks: list[str]) -> str:
    """A decision about a site makes remarks on its work needless, but its leaving does not."""
    is_decided = site.shown_status != "active"
    return " ".join(filter(None, [site.shown_reason, *([] if is_decided else remarks)]))


def _doubt(upload: entries.Upload, site: entries.Site, credited: int) -> str:
    if upload.was_agreed or site.agreed_samples is not None:
        return f"Claims {upload.claimed:,} samples, but {credited:,} were agreed."
    return (
        f"Claims {upload.claimed:,} samples with no agreed count, so it is credited with "
        f"{credited:,}, 2.5 times the median."
    )


def _exam_notes(exam: list[ExamClass], wanted: int) -> list[str]:
    short = [f"{entry.name} ({entry.generated})" for entry in exam if entry.generated < wanted]
    if not short:
        return []
    return [
        f"The generator gave fewer than {wanted} samples of {', '.join(short)}. "
        "A class with very few was examined on its seed samples."
    ]
