"""fedmerit report: who contributed what, as files to pass round."""

from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Column, Table
from rich.text import Text

from coordinator.reporting.budget import parts_of
from coordinator.reporting.overview import Overview, read_overview
from fedcore.errors import InvalidInput
from fedcore.payment.payout import Payout, parse_amount
from fedcore.system.run_folder import RunFolder
from fedcore.text import printable
from fedmerit.cli import report_files
from fedmerit.cli.display import console, show_holds
from fedmerit.cli.options import AsJson, Folder


def report(
    path: Folder,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the files go. Default: DIR/reports.")
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="For the operator: add the exam and results by class.")
    ] = False,
    budget: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="A sum to split, like 100000 or 2500.50.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    out = out or path / "reports"
    if out.is_file():
        raise InvalidInput(f"{out} is a file. Name a folder for the report's three files.")
    amount = None if budget is None else parse_amount(budget)
    view = read_overview(RunFolder(path), amount, full=full)
    files = report_files.write_report(view, out)
    if as_json:
        print(report_files.as_json(view))
        return
    _show(view)
    readers = "For the operator only" if full else "Safe to pass round the members"
    print(f"{readers}:", *(f"  {printable(str(file))}" for file in files), sep="\n")


def _show(view: Overview) -> None:
    screen = console()
    screen.print(_shares(view))
    if view.payout and not view.payout.unearned:
        screen.print(_payments(view, view.payout))
        print("Each amount is the budget × its points ÷ all points.", view.total_differs)
    for caution in view.cautions:
        print(printable(caution))
    show_holds(view.holds, can_act=not view.is_simulation)


def _shares(view: Overview) -> Table:
    table = _table("Status", "Quality group", "Quality range", "Share")
    table.caption = "Sites in one quality group are in name order, and not ranked."
    for group in view.groups:
        for site in group.sites:
            cells = [
                printable(site.name),
                site.status,
                str(group.number or "-"),
                f"{site.quality_low:.2f} to {site.quality_high:.2f}" if group.number else "-",
                f"{site.contribution:.1%}",
            ]
            table.add_row(*map(Text, cells))
    return table


def _payments(view: Overview, payout: Payout) -> Table:
    table, decimals = _table("Paid or held", "Points", "Amount"), view.point_decimals
    rows = [
        (printable(site.name), "held" if part.is_held else "paid", part.points, part.amount)
        for site in view.sites_by_name
        for part in parts_of(payout, site.name)
    ]
    for name, state, points, amount in [*rows, ("", "in all", payout.total_points, payout.budget)]:
        table.add_row(Text(name), state, f"{points:,.{decimals}f}", f"{amount:,}")
    return table


def _table(words: str, *figures: str) -> Table:
    """Only a name is ever folded, and nothing is cut."""
    return Table(
        Column("Site", overflow="fold"),
        Column(words, no_wrap=True),
        *(Column(heading, justify="right", no_wrap=True) for heading in figures),
        box=box.SIMPLE_HEAD,
        caption_justify="left",
    )
