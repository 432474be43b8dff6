"""fedmerit check: how a data set is read, before anything trains."""

import json
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError
from rich.console import Console
from rich.table import Table

from fedcore.data import names
from fedcore.data.messages import problem
from fedcore.data.sources import file_errors
from fedcore.data.summary import ColumnSummary, Summary, summarise
from fedcore.errors import InvalidInput
from fedcore.messages.schema import Schema
from fedcore.text import counted, printable
from fedmerit.cli.options import AsJson
from fedmerit.cli.reading_options import ReadingOptions, with_reading_options


@with_reading_options
def check(
    path: Annotated[
        Path, typer.Argument(help="A table or images: a file, a folder, a glob, - or env:VARIABLE.")
    ],
    label: Annotated[
        str, typer.Option(metavar="COLUMN", help="The table column that holds the class.")
    ] = "",
    schema: Annotated[
        Path | None,
        typer.Option(help="Read it as a federation would: its schema.json, or its run folder."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave out. May be repeated.")
    ] = None,
    categories: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Read as categories. May be repeated."),
    ] = None,
    as_json: AsJson = False,
    *,
    reading: ReadingOptions,
) -> None:
    given = _read_schema(schema) if schema else None
    if given and (ignore or categories or names.key(label) not in ("", names.key(given.label))):
        raise InvalidInput(
            "The schema fixes the label and the column types. "
            "Leave out --schema, or --label, --ignore and --categories."
        )
    summary = summarise(
        reading.of(path), given, label=label, ignore=ignore or (), categories=categories or ()
    )
    if as_json:
        print(json.dumps(summary.model_dump(exclude_none=True), indent=2))
    else:
        _show(summary)


def _read_schema(path: Path) -> Schema:
    file = path / "schema.json" if path.is_dir() else path
    try:
        with file_errors(file):
            return Schema.model_validate_json(file.read_bytes()).of_files
    except ValidationError as error:
        raise problem(
            file, "this is not a schema. Give a run's folder, or the schema.json in it."
        ) from error


def _show(summary: Summary) -> None:
    console = Console(markup=False, emoji=False, highlight=False)

    def show_table(headers: list[str], figures: set[str], rows: list[list[str]]) -> None:
        table = Table(box=None, pad_edge=False)
        for header in headers:
            table.add_column(
                header, justify="right" if header in figures else "left", overflow="fold"
            )
        for row in rows:
            table.add_row(*map(printable, row))
        if rows:
            console.print("", table)

    if image := summary.image:
        colour = "grey" if image.channels == 1 else "colour"
        fit = {"stretch": "", "crop": ", cropped", "pad": ", padded"}[image.fit]
        depth = f", with {2**image.bits - 1:,} as white" if image.bits and image.bits < 16 else ""
        console.print(
            f"{counted(summary.samples, 'image')}, read as {image.width} wide, "
            f"{image.height} high, {colour}{fit}{depth}"
        )
    else:
        labelled = f", labelled by {printable(summary.label)}" if summary.label else ""
        console.print(counted(summary.samples, "row") + labelled)
    show_table(
        ["Class", "Samples", "Share"],
        {"Samples", "Share"},
        [[name, f"{n:,}", f"{n / summary.samples:.1%}"] for name, n in summary.classes.items()],
    )
    show_table(
        ["Column", "Type", "Missing", "Values"],
        {"Missing"},
        [
            [name, column.type, f"{column.missing:,}" if column.missing else "", _values(column)]
            for name, column in summary.columns.items()
        ],
    )
    if summary.notes:
        console.print("", *summary.notes, sep="\n", soft_wrap=True)


def _values(column: ColumnSummary) -> str:
    if column.commonest and column.distinct:
        shown = [f"{value} ({count:,})" for value, count in column.commonest.items()][:4]
        rest = column.distinct - len(shown)
        return ", ".join(shown) + (f" and {rest:,} more" if rest else "")
    if column.mean is None:
        return column.reason or ""
    low, high, mean = (
        figure if isinstance(figure, str) else f"{figure:,.{digits}g}"
        for figure, digits in [(column.min, 10), (column.max, 10), (column.mean, 7)]
    )
    return f"{low} to {high}, mean {mean}"
