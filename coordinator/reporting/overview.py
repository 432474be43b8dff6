"""All that the pages show of a run, read at one moment."""

import math
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from coordinator.contributions import total_points
from coordinator.payout import Payout, pay_out
from coordinator.reporting.groups import Group, grouped
from coordinator.reporting.history import History, share_history
from coordinator.reporting.report import build_report
from coordinator.store import RunStore
from fedcore.messages.preview import ExamPreview
from fedcore.messages.reports import Report, SiteReport
from fedcore.messages.schema import Schema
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
    # False once what members may not see of each other has been taken out.
    is_full: bool = True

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
        if report.rule == "basic":
            cautions.append("The basic rule believes every claim, so do not pay by these shares.")
        elif report.rule == "none":
            cautions.append("Nothing was scored or screened. Shares follow sample counts alone.")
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


def read_overview(folder: RunFolder, budget: Decimal | None = None) -> Overview:
    settings = folder.settings()
    rule, planned = settings.scoring.rule, settings.training.rounds
    with RunStore.snapshot(folder.database) as store:
        members = store.members()
        return Overview(
            title=folder.root.resolve().name,
            schema=folder.schema(),
            report=build_report(store, settings),
            rounds_planned=planned,
            history=share_history(store.committed_rounds(), members, rule),
            preview=store.preview(),
            ledger_head=store.ledger_head(),
            payout=pay_out(budget, store.committed_rounds(), members, rule) if budget else None,
        )
