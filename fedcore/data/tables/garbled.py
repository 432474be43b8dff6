"""Names that differ only because a file was read in the wrong text encoding."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from chardet.registry import REGISTRY as ENCODINGS

from fedcore.data import names
from fedcore.data.messages import problem, quoted
from fedcore.data.tables.table import Table

MOST_COMPARED = 100
_GAPS = re.compile(rb"[\s_-]")


def check_not_garbled(
    table: Table, place: str, values: Iterable[str], kind: str, known: Collection[str]
) -> None:
    """Stops at a value whose bytes are those of a known name in another encoding."""
    for value, name, encoding in _twins(table, [one for one in values if not one.isascii()], known):
        if names.key(value) != names.key(name):
            raise problem(
                table.path,
                f"{place} has {quoted(value)}, which may be the {kind} {quoted(name)} read in the "
                f"wrong text encoding. State the right one, which may be {encoding}, with "
                f"`encoding` or --encoding. If it is {quoted(name)} that is wrong, the centre "
                "must state the encoding of the seed data.",
            )


def _twins(table: Table, own: list[str], known: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Each value, with a name that has the same bytes, and the encoding in which it has them."""
    keys, present = names.positions(known), names.positions(own)
    unknown = [value for value in own if names.key(value) not in keys]
    if not (unknown or (own and table.guessed)):
        return
    # One file cannot have a word both right and garbled by a guess, but several files can.
    is_mixed = table.guessed and table.files is not None
    others = (name for name in known if is_mixed or names.key(name) not in present)
    spellings: dict[bytes, list[tuple[str, str]]] = {}
    for content, name, encoding in _encoded(others, ENCODINGS):
        spellings.setdefault(content, []).append((name, encoding))
    # Even a known value may be garbled, since a site can have added it to the schema.
    for content, value, _ in _encoded(own, table.guessed):
        yield from ((value, *twin) for twin in spellings.get(content, ()))
    # The seed data may be the garbled one. Among all encodings, a single byte fits by chance.
    matched = [value for value in own if names.key(value) in keys]
    for content, value, read in _encoded(unknown[:MOST_COMPARED], ENCODINGS):
        for name, saved in spellings.get(content, ()) if len(content) > 1 else ():
            if all((same := _bytes(one, read)) and same == _bytes(one, saved) for one in matched):
                yield value, name, saved


def _encoded(values: Iterable[str], encodings: Collection[str]) -> Iterator[tuple[bytes, str, str]]:
    for value in values:
        for encoding in () if value.isascii() else encodings:
            if content := _bytes(value, encoding):
                yield content, value, encoding


def _bytes(value: str, encoding: str) -> bytes:
    """Without case and spacing, as names are matched. Empty if the encoding lacks a letter."""
    with suppress(UnicodeError):
        return _GAPS.sub(b"", value.encode(encoding).lower())
    return b""
