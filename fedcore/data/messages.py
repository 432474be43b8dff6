"""What users are told about their data. Their own text is never passed on unescaped."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from fedcore.errors import InvalidInput
from fedcore.text import printable

log = logging.getLogger("fedmerit.data")
_collector: ContextVar[tuple[list[str], int] | None] = ContextVar("collector", default=None)
_problems: ContextVar[list[str] | None] = ContextVar("problems", default=None)
MOST_PROBLEMS = 50


def quoted(value: object) -> str:
    text = str(value)
    return f"'{printable(text if len(text) <= 60 else text[:57] + '...')}'"


def listed(values: Iterable[object], most: int = 12) -> str:
    items = list(values)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(quoted, items[:most])) + rest


def problem(path: Path, text: str) -> InvalidInput:
    return InvalidInput(printable(f"{path}: {text}"))


def note(path: Path, text: str, level: int = logging.INFO) -> None:
    message = printable(f"{path}: {text}")
    if (collector := _collector.get()) is None:
        log.log(level, "%s", message)
        return
    notes, lowest = collector
    if level >= lowest and message not in notes:
        notes.append(message)


def warn(path: Path, text: str) -> None:
    note(path, text, logging.WARNING)


@contextmanager
def all_problems() -> Iterator[None]:
    """Raise the problems that `going_on` has met as one, when the outermost such block ends."""
    if _problems.get() is not None:
        yield
        return
    found: list[str] = []
    token = _problems.set(found)
    try:
        with going_on():
            yield
    finally:
        _problems.reset(token)
    if len(found) == 1:
        raise InvalidInput(found[0])
    if found:
        rest = f" These are the first {MOST_PROBLEMS}." if len(found) > MOST_PROBLEMS else ""
        heading = f"The data has {len(found):,} problems.{rest}"
        raise InvalidInput("\n  ".join([heading, *found[:MOST_PROBLEMS]]))


@contextmanager
def going_on() -> Iterator[None]:
    """Within `all_problems`, a problem ends only this block, so that the others are found too."""
    try:
        yield
    except InvalidInput as error:
        if (found := _problems.get()) is None:
            raise
        if str(error) not in found:
            found.append(str(error))


@contextmanager
def collected(lowest: int = logging.INFO) -> Iterator[list[str]]:
    """Gather notes and warnings in a list instead of logging them."""
    notes: list[str] = []
    token = _collector.set((notes, lowest))
    try:
        yield notes
    finally:
        _collector.reset(token)


@contextmanager
def on_trial() -> Iterator[list[str]]:
    """For a file that may not be needed: gather its warnings, and raise its first problem."""
    token = _problems.set(None)
    try:
        with collected(logging.WARNING) as warnings:
            yield warnings
    finally:
        _problems.reset(token)
