"""When two spellings name the same column, class or category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from fedcore.data.messages import listed, note, quoted

_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")
_PUNCTUATION = str.maketrans("\u2010\u2013\u2014\u2212\u2018\u2019\u201c\u201d", "----''\"\"")
_NUMBER = re.compile(r"(?:\+|(-))?0*(\d+)(?:[.,](\d+)(?:e0)?)?")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[\s_-]+(?=[^\W_])")


def folded(text: str) -> str:
    """In lower case, with plain letters, digits, dashes and quotes, and nothing invisible."""
    plain = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return plain.casefold().translate(_PUNCTUATION)


@lru_cache(maxsize=1 << 16)
def key(name: str) -> str:
    """'Credit Limit' is 'credit_limit' and '1.0' is '1', but 'A-' is not 'A', nor '1-2' '12'."""
    text = folded(name).strip().strip('"')
    if number := _NUMBER.fullmatch(text):
        sign, whole, fraction = number.groups("")
        # '1,000' may be a thousand, and the code '1.10' need not be '1.1'.
        return sign + whole + ("" if fraction in ("", "0", "00") else f".{fraction}")

    def joint(gap: re.Match[str]) -> str:
        return "-" if (text[gap.start() - 1] + text[gap.end()]).isdigit() else ""

    return "".join(_BETWEEN_WORDS.sub(joint, text).split())


def sort_key(name: str) -> tuple[list[str], str]:
    """Alphabetical, with 2 before 10."""
    parts = re.split(r"(\d+)", key(name))
    return [part.zfill(24) if part.isdigit() else part for part in parts], key(name)


def merged(counts: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Add up the spellings of each name under its commonest one, in sorted order."""
    groups: dict[str, Counter[str]] = {}
    for name, count in counts:
        groups.setdefault(key(name), Counter())[name.strip()] += count
    totals = {
        max(group, key=lambda name: (group[name], -len(name), name)): group.total()
        for group in groups.values()
    }
    return {name: totals[name] for name in sorted(totals, key=sort_key)}


def note_merged(path: Path, things: str, spellings: Iterable[str]) -> None:
    """Say which spellings count as one, since their writer may have meant different things."""
    groups: dict[str, list[str]] = {}
    for name in sorted({name.strip() for name in spellings}):
        groups.setdefault(key(name), []).append(name)
    if shared := [listed(group) for group in groups.values() if len(group) > 1]:
        rest = f"; and {len(shared) - 12:,} more" if len(shared) > 12 else ""
        note(
            path,
            f"these {things} are read as one: {'; '.join(shared[:12])}{rest}. "
            "If they differ, rename them.",
        )


def positions(names: Iterable[str]) -> Mapping[str, int]:
    return {key(name): position for position, name in enumerate(names)}


def suggestion(name: str, known: Iterable[str]) -> str:
    by_key = {key(candidate): candidate for candidate in known}
    close = get_close_matches(key(name), by_key, n=1, cutoff=0.7)
    return f" Did you mean {quoted(by_key[close[0]])}?" if close else ""


def unknown_class(name: str, classes: list[str]) -> str:
    return (
        f"is not one of the classes ({listed(classes)}).{suggestion(name, classes)} "
        "Correct it or, if it is a real class, add samples of it to the seed data."
    )
