"""Version 2 of pay by rounds: each accepted round is paid by an audit of the data behind it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fedcore.ledger.entries import Score, Site, Upload
from fedcore.ledger.state import LedgerState, Span, Work, scores_in_force
from fedcore.messages.reports import Earning, Hold
from fedcore.payment.shares import Earnings, copies_of, copy_group


class _Audit(NamedTuple):
    round: int
    scheduled: bool
    score: Score


def credited(work: Work | Upload, site: Site) -> int:
    """The count that is agreed now applies to every round, so that a mistake can be corrected."""
    return min(work.counted, site.agreed_samples or work.counted)


def shown_score(ledger: LedgerState, site: str) -> Score:
    """A missed or refused audit does not replace the one that the site is paid by."""
    return ledger.passed.get(site) or ledger.scores.get(site, Score())


def earnings(spans: Sequence[Span], sites: Mapping[str, Site], split: str) -> Earnings:
    audits = _audits_by_site(spans)
    lines: dict[str, dict[tuple[object, ...], Earning]] = defaultdict(dict)
    for span in spans:
        work = [one for one in span.work if one.site in sites]
        paying = {
            one.site: _paying_audit(audits.get(one.site, []), one.data, span.last, sites[one.site])
            for one in work
        }
        scores = {site: audit.score for site, audit in paying.items() if audit}
        copies = copies_of(
            {one.site: copy_group(one.copy_group, scores.get(one.site)) for one in work}
        )
        for one in work:
            site, audit = sites[one.site], paying[one.site]
            is_unaudited = bool(audits) and not audit
            first = (
                max(span.first, site.unaudited_forfeited_until + 1) if is_unaudited else span.first
            )
            if first > span.last:
                continue
            held: Hold = "operator" if site.held else "audit" if is_unaudited else ""
            scored_in, sharers = audit.round if audit else 0, copies[one.site]
            samples = 1 if split == "marginal" else credited(one, site)
            # Work that awaits an audit is held at the most that it could earn.
            merit = 1.0 if is_unaudited else _merit(one, audit, samples, split)
            # Two sites with one model hold the same rows too, and that is counted once.
            merit *= min(1.0, one.unshared * sharers)
            key = (scored_in, merit, samples, sharers, held)
            earlier = lines[one.site].get(key)
            rounds = span.last - first + 1 + (earlier.rounds if earlier else 0)
            lines[one.site][key] = Earning(
                first_round=earlier.first_round if earlier else first,
                last_round=span.last,
                scored_in=scored_in,
                rounds=rounds,
                samples=samples,
                merit=merit,
                copies=sharers,
                points=rounds * samples * merit / sharers,
                held=held,
            )
    return {site: list(own.values()) for site, own in lines.items()}


def _merit(work: Work, audit: _Audit | None, samples: int, split: str) -> float:
    """What each of `samples` counts for."""
    if split == "marginal":
        return (audit.score.marginal or 0.0) if audit else 1.0
    # An audit of other data shows that the site is sound, but not what this data was worth.
    own = [] if audit and audit.score.data == work.data else [work.effective]
    known = [*own, audit and audit.score.effective, samples]
    return min(count for count in known if count is not None) / samples


def _audits_by_site(spans: Sequence[Span]) -> dict[str, list[_Audit]]:
    audits = defaultdict(list)
    in_force: dict[str, Score] = {}
    for span in spans:
        if scoring := span.scoring:
            in_force = scores_in_force(in_force, scoring)
            for site in scoring.scores:
                audits[site].append(_Audit(span.last, scoring.scheduled, in_force[site]))
    return audits


def _paying_audit(audits: Sequence[_Audit], data: str, number: int, site: Site) -> _Audit | None:
    """The audit that sets the pay of round `number`, in which the site trained on `data`."""
    missed = [audit for audit in audits if audit.score.fault != "none"]
    # An audit that came with no summary of the data cannot say what it is worth.
    passed = [
        one for one in audits if one.score.fault == "none" and one.score.effective is not None
    ]
    if same := [audit for audit in passed if audit.score.data == data]:
        return next((one for one in same if one.scheduled and one.round >= number), same[-1])
    # Otherwise a site could miss the audit of poor data, and come back with better.
    if any(one.score.data == data and one.round >= site.answerable_from for one in missed):
        return None
    return next((one for one in passed if one.round >= number), passed[-1] if passed else None)
