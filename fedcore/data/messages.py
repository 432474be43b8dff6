"""What users are told about their data. Their own text is never passed on unescaped."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from fedcore.errors import InvalidInput
from fedcore.text import printable

log = logging.getLogger("fedmerit.data")
_collector: ContextVar[list[str] | None] = ContextVar("collector", default=None)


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
    if (notes := _collector.get()) is None:
        log.log(level, "%s", message)
    elif message not in notes:
        notes.append(message)


def warn(path: Path, text: str) -> None:
    note(path, text, logging.WARNING)


@contextmanager
def collected() -> Iterator[list[str]]:
    """Gather notes and warnings in a list instead of logging them."""
    notes: list[str] = []
    token = _collector.set(notes)
    try:
        yield notes
    finally:
        _collector.reset(token)
