"""Categories that look new only because their file was read in the wrong text encoding."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from fedcore.data.messages import problem, quoted
from fedcore.data.tables.table import Table

ENCODINGS = (
    *("utf-8", "gb18030", "cp932", "cp949", "cp950", "euc-jp", "cp874", "koi8-r", "mac-roman"),
    *(f"cp{number}" for number in (*range(1250, 1259), 437, 850, 866)),
    *(f"iso8859-{number}" for number in (1, 2, 5, 7)),
)
MOST_COMPARED = 100


def check_not_garbled(
    table: Table, name: str, unknown: Iterable[str], categories: list[str]
) -> None:
    """Stops at a value whose bytes are those of a category in another encoding."""
    if not (found := _as_bytes(unknown)):
        return
    for content, (category, encoding) in _as_bytes(categories).items():
        if content in found:
            raise problem(
                table.path,
                f"column {quoted(name)} has {quoted(found[content][0])}, which is the category "
                f"{quoted(category)} read in the wrong text encoding. State the right one, which "
                f"may be {encoding}, with `encoding` or --encoding.",
            )


def _as_bytes(values: Iterable[str]) -> dict[bytes, tuple[str, str]]:
    spellings: dict[bytes, tuple[str, str]] = {}
    for value in islice((one for one in values if not one.isascii()), MOST_COMPARED):
        for encoding in ENCODINGS:
            with suppress(UnicodeError):
                spellings.setdefault(value.encode(encoding), (value, encoding))
    return spellings
