"""Regular expressions, in RE2's syntax, for the texts that `names.key` reads as one.

ONNX has no operator that rewrites text, so the graph cannot work out a cell's key.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from unicodedata import normalize

from fedcore.data import names

# For each text, the single characters that stand for it.
Variants = Mapping[str, str]


def spellings(name: str) -> str:
    """Any letter case, width and composition of accents, and any spacing that makes no odds."""
    key = names.key(name)
    # A character like ½ counts as its several letters only where the name itself has it.
    own = {_letters(char): _variants().get(_letters(char), "") + char for char in name}
    variants = {**_variants(), **own}
    quotes = "".join(f"{_any_of(char)}*" for char in ' " ')
    return f"{quotes}(?:{'|'.join([_words(key, variants), *_number(key)])}){quotes}"


def _words(key: str, variants: Variants) -> str:
    letters, gaps = "", []
    for at, char in enumerate(key):
        parts = normalize("NFD", char)
        letters += parts
        gaps += [_any_of("")] * (len(parts) - 1) + [_gap(char, key[at + 1 : at + 2])]

    def letter(at: int) -> str:
        if re.fullmatch(r"\d-\d", letters[max(at - 1, 0) : at + 2]):
            return _class(variants[" "] + variants["-"] + variants["_"]) + _any_of(" -_") + "*"
        return _class(variants.get(letters[at], letters[at]))

    def joined(first: int, cut: int, last: int) -> list[tuple[int, int]]:
        """The runs of letters across a cut that one character can stand for, as ß does for ss."""
        starts, ends = range(max(first, cut - 4), cut), range(cut + 1, min(last, cut + 4) + 1)
        return [(start, end) for start in starts for end in ends if letters[start:end] in variants]

    def run(first: int, last: int) -> str:
        """With the gap that follows the last letter."""
        if last - first < 2:
            return f"{letter(first)}{gaps[first]}*" if last > first else ""
        cut = min(
            range(first + 1, last),
            key=lambda at: (len(joined(first, at, last)), abs(2 * at - first - last)),
        )
        ways = [run(first, cut) + run(cut, last)]
        for start, end in joined(first, cut, last):
            whole = f"{_class(variants[letters[start:end]])}{gaps[end - 1]}*"
            ways.append(run(first, start) + whole + run(end, last))
        return f"(?:{'|'.join(ways)})"

    return run(0, len(letters))


def _gap(before: str, after: str) -> str:
    """What may stand between two characters of a key."""
    if after and (before + after).isdigit():
        return _any_of("")
    return _any_of(" -_" if after and (before + after).isalnum() else " ")


def _number(key: str) -> list[str]:
    """A sign, leading zeros, a decimal comma and decimals that are zero make no other number."""
    if not (number := re.fullmatch(r"(-?)(\d+)(?:\.(\d+))?", key)):
        return []
    sign, whole, fraction = number.groups("")
    plus, zero = _plainly("+"), _plainly("0")
    decimals = (
        f"(?:{_plainly('.')}|{_plainly(',')}){_plainly(fraction) or f'{zero}{{1,2}}'}"
        f"{_plainly('e0')}?"
    )
    start = f"{_plainly(sign) or f'{plus}?'}{zero}*{_plainly(whole)}"
    return [start + (decimals if fraction else f"(?:{decimals})?")]


def _plainly(text: str) -> str:
    chars = (f"{_class(_variants().get(char, char))}{_any_of('')}*" for char in text)
    return f"(?:{''.join(chars)})" if text else ""


@cache
def _any_of(chars: str) -> str:
    """Invisible characters may stand anywhere."""
    return _class("".join(_variants()[char] for char in ["", *chars]))


@cache
def _class(chars: str) -> str:
    codes = sorted(set(map(ord, chars)))
    starts = [code for before, code in pairwise([-2, *codes]) if code > before + 1]
    ends = [code for code, after in pairwise([*codes, -1]) if after != code + 1]
    ranges = (
        _escaped(start) + (f"-{_escaped(end)}" if end > start else "")
        for start, end in zip(starts, ends, strict=True)
    )
    return f"[{''.join(ranges)}]"


def _escaped(code: int) -> str:
    return chr(code) if chr(code).isalnum() else f"\\x{{{code:x}}}"


def _letters(text: str) -> str:
    return normalize("NFD", names.folded(text))


@cache
def _variants() -> Variants:
    """Of Unicode's basic plane. The empty text has the invisible characters, and ' ' all spaces."""
    variants: dict[str, str] = defaultdict(str)
    for char in map(chr, [*range(0xD800), *range(0xE000, 0x10000)]):
        letters = _letters(char)
        if len(normalize("NFC", letters)) < 2 or letters == normalize("NFD", char.casefold()):
            variants[" " if letters.isspace() else letters] += char
    return dict(variants)
