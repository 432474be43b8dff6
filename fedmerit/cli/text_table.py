"""A table in the terminal. Users' names stay text."""

import sys
from collections.abc import Iterable, Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fedcore.text import printable

PLAIN_WIDTH = 120


def show_table(rows: Iterable[Mapping[str, str]], title: str | None = None, words: int = 2) -> None:
    """Columns of `words`, then figures. Only the first is ever folded, and nothing is cut."""
    table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", collapse_padding=True)
    for row in rows:
        if not table.columns:
            for at, heading in enumerate(row):
                table.add_column(
                    heading,
                    justify="left" if at < words else "right",
                    no_wrap=at > 0,
                    overflow="fold",
                )
        table.add_row(*(Text(printable(cell)) for cell in row.values()))
    width = None if sys.stdout.isatty() else PLAIN_WIDTH
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)
