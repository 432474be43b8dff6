"""Predictions as CSV that is safe to open in a spreadsheet."""

from collections.abc import Iterable
from typing import BinaryIO

from fedmerit.cli.csv_cells import as_cell
from fedmerit.inference.model import Predictions


def write_predictions(pieces: Iterable[Predictions], output: BinaryIO) -> None:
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


def _header(piece: Predictions) -> str:
    names = ["prediction", *(f"probability_{name}" for name in piece.classes)]
    if piece.id_name:
        names.insert(0, f"input_{piece.id_name}" if piece.id_name in names else piece.id_name)
    return ",".join(map(as_cell, names)) + "\n"
