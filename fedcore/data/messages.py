"""What users are told about their data. Their own text is never passed on unescaped."""

import logging
from collections.abc import Iterable
from pathlib import Path

from fedcore.errors import InvalidInput

log = logging.getLogger("fedmerit.data")


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quoted(value: object) -> str:
    text = str(value)
    return f"'{printable(text if len(text) <= 60 else text[:57] + '...')}'"


def listed(values: Iterable[object], most: int = 12) -> str:
    items = list(values)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(quoted, items[:most])) + rest


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def problem(path: Path, text: str) -> InvalidInput:
    return InvalidInput(printable(f"{path}: {text}"))


def note(path: Path, text: str) -> None:
    log.info("%s", printable(f"{path}: {text}"))


def warn(path: Path, text: str) -> None:
    log.warning("%s", printable(f"{path}: {text}"))
