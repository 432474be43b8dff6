"""All that the pages show of a run, read at one moment."""

import math
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from coordinator.reporting.groups import Group, grouped
from coordinator.reporting.history import History, share_history
from coordinator.reporting.report import read_report, with_class_results
from coordinator.store.run_store import RunStore
from fedcore.messages.preview import ExamPreview
from fedcore.messages.reports import Report, SiteReport
from fedcore.messages.schema import Schema
from fedcore.payment.payout import Payout, pay_out
from fedcore.payment.shares import total_points
from fedcore.rules import RULES
from fedcore.rules.rule import Rule
from fedcore.security.signatures import Head
from fedcore.system.run_folder import RunFolder


@dataclass(frozen=True)
class Overview:
    title: str
    schema: Schema
    report: Report
    rounds_planned: int
    history: History
    preview: ExamPreview
    ledger_head: Head | None
    payout: Payout | None
    # Whether it has the exam and the results by class, which members may not see.
    is_full: bool

    @property
    def rule(self) -> Rule:
        return RULES[self.report.rule]

    @property
    def is_finished(self) -> bool:
        return len(self.report.rounds) >= self.rounds_planned

    @cached_property
    def groups(self) -> list[Group]:
        return grouped(self.report.sites)

    @cached_property
    def sites(self) -> list[SiteReport]:
        return [site for group in self.groups for site in group.sites]

    @cached_property
    def total_points(self) -> float:
        return total_points(site.earnings for site in self.report.sites)

    @cached_property
    def excluded_in(self) -> dict[str, int]:
        return {site: entry.round for entry in self.report.rounds for site in entry.excluded}

    @cached_property
    def highest_share(self) -> float:
        return max(max(shares.values(), default=0.0) for shares in self.history.values())

    @cached_property
    def accuracies(self) -> list[tuple[int, float]]:
        rounds = self.report.rounds
        return [(one.round, one.test_accuracy) for one in rounds if one.test_accuracy is not None]

    def shares_of(self, site: str) -> list[tuple[int, float]]:
        return [(mark, shares.get(site, 0.0)) for mark, shares in self.history.items()]

    @property
    def cautions(self) -> list[str]:
        """What a reader must know before paying by these figures."""
        report, payout, cautions = self.report, self.payout, []
        if not self.is_finished:
            cautions.append(
                f"The run is not finished: {len(report.rounds):,} of {self.rounds_planned:,} "
                "rounds are done. Every figure may still change."
            )
        if self.rule.caution:
            cautions.append(self.rule.caution)
        elif report.rounds and not any(entry.scored for entry in report.rounds):
            cautions.append("No site has been scored yet, so shares follow sample counts alone.")
        if lowered := [
            site.name
            for site in report.sites
            if site.earnings and site.samples_credited > (site.samples_agreed or math.inf)
        ]:
            cautions.append(
                f"The agreed count of {', '.join(lowered)} was lowered later. The rounds so far "
                "are paid by the count that was agreed when they were played."
            )
        if payout and payout.unearned:
            cautions.append("No site has earned anything, so none of the budget is paid.")
        if payout and payout.held:
            cautions.append(
                "These sites have no agreed sample count, and are not paid yet: "
                f"{', '.join(payout.held)}. The most that their claims could earn, "
                f"{payout.total_held:,}, is held back. Once the counts are agreed, a new report "
                "pays them what they are owed, and any rest goes to the other sites."
            )
        return cautions


def read_overview(folder: RunFolder, budget: Decimal | None = None, *, full: bool) -> Overview:
    """Unless it is `full`, its figures and words come from the ledger, which members may have."""
    settings, schema = folder.settings(), folder.schema()
    with RunStore.snapshot(folder.database) as store:
        ledger, report = read_report(store, settings, len(schema.classes))
        return Overview(
            title=folder.root.resolve().name,
            schema=schema,
            report=with_class_results(report, store, settings) if full else report,
            rounds_planned=settings.training.rounds,
            history=share_history(
                ledger,
                {
                    site: entry.round
                    for entry in reversed(report.rounds)
                    for site in entry.excluded | entry.held
                },
            ),
            preview=store.preview() if full else ExamPreview(),
            ledger_head=store.ledger_head(),
            payout=pay_out(budget, ledger) if budget else None,
            is_full=full,
        )
