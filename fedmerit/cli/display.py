"""Progress and results in the terminal. Users' names stay text."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from coordinator.reporting.groups import grouped
from coordinator.reporting.holds import OPERATOR, Cause, holds
from fedcore.messages.reports import Report, RoundReport, SiteReport, Update
from fedcore.natural_order import natural_order
from fedcore.rules import RULES
from fedcore.text import counted, printable
from fedmerit.cli.progress import bar, time_left
from fedmerit.cli.status_line import activity
from fedmerit.cli.tensorboard import event_files

PLAIN_WIDTH = 120
PLAIN_SECONDS = 10  # between lines about one round, when there is no bar to redraw


def console() -> Console:
    return Console(
        markup=False,
        highlight=False,
        emoji=False,
        width=None if sys.stdout.isatty() else PLAIN_WIDTH,
    )


@contextmanager
def live_progress(tensorboard: Path | None = None) -> Iterator[Callable[[Update], None]]:
    with ExitStack() as held:
        record = held.enter_context(event_files(tensorboard)) if tensorboard else None
        move = held.enter_context(bar(None)) if sys.stderr.isatty() else None
        last_line = time.monotonic()
        # The first rounds that this process is told of may be from before a resume.
        first: tuple[int, float] | None = None

        def show(update: Update) -> None:
            nonlocal last_line, first
            status, now = update.status, time.monotonic()
            fields, done = status.model_dump(), max(status.round - 1, 0)
            lines = [
                line for entry in update.committed for line in _round_lines(entry, status.rounds)
            ]
            first = first or ((done, now) if status.phase != "join" else None)
            if move:
                move(done, activity(fields, most_names=3), status.rounds)
            elif lines and first and first[0] < done and not status.is_over:
                last = update.committed[-1]
                lines[-1 - len(last.excluded) - len(last.held)] += (
                    f" ({time_left(now - first[1], done - first[0], status.rounds - first[0])})"
                )
            elif not lines and now - last_line > PLAIN_SECONDS:
                lines = [activity(fields)]
            for line in lines:
                print(printable(line), flush=True)
                last_line = now
            if record:
                record(update)

        yield show


def show_report(report: Report, *, can_act: bool) -> None:
    table = Table(box=box.SIMPLE_HEAD, title="Who contributed what", title_justify="left")
    for heading in ("Site", "Status", "Samples", "Quality", "Contribution", "Why"):
        is_number = heading in ("Samples", "Quality", "Contribution")
        table.add_column(
            heading,
            justify="right" if is_number else "left",
            no_wrap=heading not in ("Site", "Why"),
            overflow="fold",
        )
    # Sites whose intervals overlap are in name order, so that none seems to rank above another.
    for site in (site for group in grouped(report.sites) for site in group.sites):
        cells = [
            site.name,
            site.status,
            f"{site.samples_credited:,}",
            _quality(site),
            f"{site.contribution:.1%}",
            _why(site, report),
        ]
        table.add_row(*(Text(printable(cell)) for cell in cells))
    screen = console()
    screen.print(table)
    if (accuracy := report.model.test_accuracy) is not None:
        screen.print(
            f"Test accuracy: {accuracy:.1%} (balanced: {report.model.balanced_accuracy:.1%})"
        )
    for note in report.notes:
        screen.print(printable(note))
    show_holds(holds(report, None), can_act=can_act)


def show_holds(held: Mapping[Cause, list[SiteReport]], *, can_act: bool) -> None:
    """No command acts on a simulation."""
    for cause, sites in held.items():
        names = ", ".join(site.name for site in sites)
        lines = [f"Held for {cause.awaited}: {names}. {cause.meaning}"]
        lines += [f"  {site.name}: {site.reason}" for site in sites if cause is OPERATOR]
        lines += [f"  `{command}` {outcome}" for command, outcome in cause.choices if can_act]
        print("", *map(printable, lines), sep="\n")


def _round_lines(entry: RoundReport, rounds: int) -> Iterator[str]:
    parts = [f"{entry.seconds:.1f} s"]
    if entry.test_accuracy is not None:
        parts.append(f"accuracy {entry.test_accuracy:.1%}")
    if entry.scored:
        parts.append("scored")
    if entry.refused:
        names = sorted(entry.refused, key=natural_order)
        parts.append(f"refused {', '.join(names) if len(names) <= 6 else len(names)}")
    yield f"Round {entry.round}/{rounds}: {', '.join(parts)}"
    for site in sorted(entry.excluded, key=natural_order):
        yield f"  Excluded {site}. {entry.excluded[site]}"
    for site in sorted(entry.held, key=natural_order):
        yield f"  Holding the pay of {site}, which has no weight from now on. {entry.held[site]}"


def _quality(site: SiteReport) -> str:
    if not site.examined:
        return "-"
    return f"{site.quality:.2f} ±{site.margin:.2f}"


def _why(site: SiteReport, report: Report) -> str:
    if site.reason:
        return site.reason
    held = f"{sum(result.share > 0 for result in site.classes)} of {len(site.classes)} classes"
    if RULES[report.rule].examines == "upload":
        return f"Accuracy on generated samples of its {held}."
    rounds = counted(site.rounds_accepted, "accepted round")
    return f"Quality on {held} × samples × {rounds}." if site.examined else f"Samples × {rounds}."
