"""Progress bars on standard error, or plain lines when that is not a terminal."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

from fedcore.system.logs import fields
from fedcore.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

logger = logging.getLogger("fedmerit")

BAR_AFTER_SECONDS = 1.0  # shorter work shows nothing, and never pays for importing rich
LINE_SECONDS = 10.0
_drawing = threading.Lock()


@contextmanager
def show_progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    is_terminal, began = sys.stderr.isatty(), time.monotonic()
    due = began + (BAR_AFTER_SECONDS if is_terminal else LINE_SECONDS)
    move: Callable[[float, str], None] | None = None

    def reach(done: int) -> None:
        nonlocal due, move
        if (now := time.monotonic()) < due or not 0 < done < total:
            return
        if is_terminal:
            move = move or held.enter_context(bar(total))
            move(done, description)
        else:
            left = time_left(now - began, done, total)
            details = fields("progress", done=done, total=total)
            logger.info("%s: %.0f%%, %s", description, 100 * done / total, left, extra=details)
        due = now + (0.1 if is_terminal else LINE_SECONDS)

    with ExitStack() as held:
        yield reach


def time_left(elapsed: float, done: float, total: float) -> str:
    return f"about {timedelta(seconds=round(elapsed * (total - done) / done))} left"


@contextmanager
def bar(total: int | None) -> Iterator[Callable[..., None]]:
    """Yields a function of what is done, a description, and perhaps a new total."""
    progress = _bars()
    with _drawing:
        task = progress.add_task("", total=total)
        progress.start()

    def move(done: float, description: str, total: int | None = None) -> None:
        progress.update(task, completed=done, description=printable(description), total=total)

    try:
        yield move
    finally:
        with _drawing:
            progress.remove_task(task)
            if not progress.tasks:
                progress.stop()


@cache
def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    return Progress(
        BarColumn(),
        TimeRemainingColumn(),
        TextColumn("left  {task.description}", markup=False),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False),
        transient=True,
        # Rounds are long, and the estimate needs at least two in its window.
        speed_estimate_period=7 * 24 * 3600,
        refresh_per_second=4,
        # Lines for the terminal go above the bars. Those for a file or a pipe must stay there.
        redirect_stdout=sys.stdout.isatty(),
    )
