"""Predictions as CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, BinaryIO

from fedcore.text import printable

if TYPE_CHECKING:  # reports use this file too, and need no torch
    from fedmerit.trained import Predictions

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
# Signed numbers, phone numbers and a lone sign can call nothing, and are common as IDs and classes.
_HARMLESS = re.compile(r"[+-]?[\d., ]*([eE][+-]?\d+)?")
_TERMINAL_CODE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
# The csv module leaves semicolons bare, where a spreadsheet that splits on them starts a new cell.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def write_predictions(pieces: Iterable["Predictions"], output: BinaryIO) -> None:
    for number, piece in enumerate(pieces):
        if number == 0:
            output.write(_header(piece).encode())
        names = [as_cell(name) for name in piece.classes]
        columns = [[names[best] for best in piece.probabilities.argmax(axis=1).tolist()]]
        if piece.id_name:
            columns.insert(0, [as_cell(text) for text in piece.ids])
        line = ",".join(["%s"] * len(columns) + ["%.6f"] * len(names)) + "\n"
        rows = zip(*columns, *piece.probabilities.T.tolist(), strict=True)
        output.write("".join(line % row for row in rows).encode())
    output.flush()


def as_cell(text: str) -> str:
    if text.isalnum():
        return text
    text = _TERMINAL_CODE.sub(lambda code: printable(code[0]), text)
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = f"'{text}"
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text


def _header(piece: "Predictions") -> str:
    names = ["prediction", *(f"probability_{name}" for name in piece.classes)]
    if piece.id_name:
        names.insert(0, f"input_{piece.id_name}" if piece.id_name in names else piece.id_name)
    return ",".join(map(as_cell, names)) + "\n"
