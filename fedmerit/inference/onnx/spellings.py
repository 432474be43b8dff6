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
LONGEST_RUN = 4


def spellings(name: str) -> str:
    """Any letter case, width and composition of accents, and any spacing that makes no odds."""
    key, variants = names.key(name), dict(_variants())
    # A character like ½ counts as its several letters only where the name itself has it.
    for char in sorted({*name, *name.upper(), *name.lower()}):
        letters = "".join(names.folded(char).split())
        variants[letters] = variants.get(letters, "") + char
    quotes = "".join(f"{_any_of(char)}*" for char in ' " ')
    ways = [_literal(name), _words(key, variants, 0, len(key)), *_number(key)]
    return f"{quotes}(?:{'|'.join(ways)}){quotes}"


def _words(key: str, variants: Variants, first: int, last: int) -> str:
    """Of `key[first:last]`, with the gap that follows it."""
    pieces = []
    while first < last:
        # One character may stand for a run of letters, as ß does for ss.
        ends = range(first + 2, min(first + LONGEST_RUN, last) + 1)
        end = max((at for at in ends if key[first:at] in variants), default=first + 1)
        piece = _letter(key, first, variants) + _gap(key[first], key[first + 1 : first + 2])
        if end > first + 1:
            whole = _class(variants[key[first:end]]) + _gap(key[end - 1], key[end : end + 1])
            piece = f"(?:{piece}{_words(key, variants, first + 1, end)}|{whole})"
        pieces.append(piece)
        first = end
    return "".join(pieces)


def _letter(key: str, at: int, variants: Variants) -> str:
    if re.fullmatch(r"\d-\d", key[max(at - 1, 0) : at + 2]):
        return _class("".join(_variants()[char] for char in " -_")) + _any_of(" -_") + "*"
    forms = dict.fromkeys([key[at], normalize("NFD", key[at])])
    ways = ("".join(_class(variants.get(char, char)) for char in form) for form in forms)
    return f"(?:{'|'.join(ways)})"


def _gap(before: str, after: str) -> str:
    """What may stand between two characters of a key."""
    if after and (before + after).isdigit():
        return _any_of("") + "*"
    return _any_of(" -_" if after and (before + after).isalnum() else " ") + "*"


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


def _literal(text: str) -> str:
    return "".join(_escaped(ord(char)) for char in text)


@cache
def _variants() -> Variants:
    """Of Unicode's basic plane. The empty text has the invisible characters, and ' ' all spaces."""
    variants: dict[str, str] = defaultdict(str)
    for char in map(chr, [*range(0xD800), *range(0xE000, 0x10000)]):
        letters = names.folded(char)
        if len(letters) < 2 or letters == char.casefold():
            variants[" " if letters.isspace() else letters] += char
    return dict(variants)
