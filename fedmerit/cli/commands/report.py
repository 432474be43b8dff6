"""fedmerit report: who contributed what, as files to pass round."""

from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Column, Table
from rich.text import Text

from coordinator.reporting.overview import Overview, read_overview
from fedcore.errors import InvalidInput
from fedcore.payment.payout import parse_amount
from fedcore.system.run_folder import RunFolder
from fedcore.text import printable
from fedmerit.cli import report_files
from fedmerit.cli.display import console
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
    if view.payout and view.payout.held and not RunFolder(path).is_simulation:
        print("To agree a count: fedmerit sites agree DIR SITE SAMPLES")
    readers = "For the operator only" if full else "Safe to pass round the members"
    print(f"{readers}:", *(f"  {printable(str(file))}" for file in files), sep="\n")


def _show(view: Overview) -> None:
    payout = view.payout
    figures = ["Quality group", "Quality range", "Share", *(["Paid", "Held"] if payout else [])]
    table = Table(
        Column("Site", overflow="fold"),
        "Status",
        *(Column(heading, justify="right", overflow="fold") for heading in figures),
        box=box.SIMPLE_HEAD,
        caption="Sites in one quality group are in name order, and not ranked.",
        caption_justify="left",
    )
    for group in view.groups:
        for site in group.sites:
            cells = [
                printable(site.name),
                site.status,
                str(group.number or "-"),
                f"{site.quality_low:.2f} to {site.quality_high:.2f}" if group.number else "-",
                f"{site.contribution:.1%}",
            ]
            for amounts in (payout.paid, payout.held) if payout else ():
                cells.append(f"{amounts[site.name]:,}" if site.name in amounts else "-")
            table.add_row(*map(Text, cells))
    console().print(table)
    for caution in view.cautions:
        print(printable(caution))
