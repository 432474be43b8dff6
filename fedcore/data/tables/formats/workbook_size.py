"""How much memory a workbook would take, found before the library loads it.

The library keeps every cell between a sheet's first and last, and a copy of a shared text for each
cell that shows it. So a small file can take gigabytes.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase, digits
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.data import limits
from fedcore.data.messages import problem, quoted
from fedcore.data.tables.formats.unpacking import DAMAGE
from fedcore.samples import Array

CELL_BYTES = 32
SMALL_AREA = 3_000_000
PIECE_BYTES = 2**22
_FILLED_CELL = re.compile(rb"""r=["']([A-Z]{1,3}\d{1,9})["'][^>/]*>""")
_SHARED_CELL = re.compile(rb"""t=["']s["'][^>/]*>\s*<(?:\w+:)?v>(\d{1,9})""")
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_LONG_TEXTS = "It shows long texts in many cells. Shorten or remove them."


class WorkbookSize:
    def __init__(self, path: Path, content: bytes, packed: int) -> None:
        self._path, self._packed = path, packed
        with self._damage():
            self._zip = zipfile.ZipFile(io.BytesIO(content)) if content[:2] == b"PK" else None
        self._parts = {one.filename.lower(): one for one in self._zip.filelist} if self._zip else {}

    def check_whole(self) -> None:
        unpacked = sum(part.file_size for part in self._parts.values())
        self._require(unpacked, "Save the table as CSV.")
        if "content.xml" in self._parts:  # the library loads all of an .ods at once
            with self._damage():
                self._check_ods()

    def check_sheet(self, name: str) -> None:
        if "xl/workbook.xml" not in self._parts:
            return
        rows = columns = text = 0
        with self._damage():
            for piece in self._pieces(self._sheet_parts[name]):
                if found := _FILLED_CELL.findall(piece):
                    cells = pa.array(found, pa.string())
                    numbers = pc.ascii_ltrim(cells, ascii_uppercase).cast(pa.int64())
                    letters = pc.ascii_rtrim(cells, digits).unique().to_pylist()
                    rows = max(rows, pc.max(numbers).as_py())
                    columns = max(columns, *map(_column_number, letters))
                shown = np.array(list(map(int, _SHARED_CELL.findall(piece))), int)
                text += int(self._text_lengths.take(shown + 1, mode="clip").sum())
        self.check_area(name, rows, columns)
        self._require(text, _LONG_TEXTS)

    def check_area(self, name: str, rows: int, columns: int) -> None:
        limits.require_in_proportion(
            self._path,
            self._packed,
            rows * columns * CELL_BYTES,
            f"Sheet {quoted(name)} reaches to row {rows:,} and column {columns:,}, and is nearly "
            "empty. Delete the stray cells, or choose another sheet with `sheet` or --sheet.",
            SMALL_AREA * CELL_BYTES,
        )

    def _require(self, size: int, cure: str) -> None:
        limits.require_in_proportion(self._path, self._packed, size, cure)

    @contextmanager
    def _damage(self) -> Iterator[None]:
        try:
            yield
        except (*DAMAGE, KeyError, ValueError, ElementTree.ParseError) as error:
            cause = f"the workbook cannot be opened ({error}). Save it again."
            raise problem(self._path, cause) from error

    def _read(self, part: str) -> bytes:
        assert self._zip
        return self._zip.read(self._parts[part.lower()])

    def _pieces(self, part: str) -> Iterator[bytes]:
        """A sheet's XML, cut between rows."""
        xml, start = self._read(part), 0
        while start < len(xml):
            end = xml.find(b"row>", start + PIECE_BYTES) % (len(xml) + 1)
            yield xml[start:end]
            start = end

    @cached_property
    def _text_lengths(self) -> Array:
        """Of what precedes the first shared text, and then of each."""
        part = "xl/sharedstrings.xml"
        xml = self._read(part) if part in self._parts else b""
        return np.diff([0, *(text.start() for text in _SHARED_TEXT.finditer(xml)), len(xml)])

    @cached_property
    def _sheet_parts(self) -> dict[str, str]:
        links = ElementTree.fromstring(self._read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): posixpath.join("/xl", link.attrib["Target"]) for link in links}
        sheets = ElementTree.fromstring(self._read("xl/workbook.xml")).iterfind(".//{*}sheet")
        return {
            sheet.attrib["name"]: posixpath.normpath(targets[value])[1:].replace("xl/xl/", "xl/")
            for sheet in sheets
            for key, value in sheet.items()
            if key.endswith("}id") and value
        }

    def _check_ods(self) -> None:
        """There, a row or a cell says how often it is repeated."""
        row = rows = columns = text = 0
        for _, element in ElementTree.iterparse(io.BytesIO(self._read("content.xml"))):
            if element.tag == f"{_ODS}table-row":
                times, column = int(element.get(f"{_ODS}number-rows-repeated", 1)), 0
                row += times
                for cell in element:
                    repeats = int(cell.get(f"{_ODS}number-columns-repeated", 1))
                    column += repeats
                    if len(cell) or any(key.endswith("}value-type") for key in cell.attrib):
                        rows, columns = row, max(columns, column)
                        text += times * repeats * sum(map(len, cell.itertext()))
                element.clear()
            elif element.tag == f"{_ODS}table":
                self.check_area(element.get(f"{_ODS}name", ""), rows, columns)
                row = rows = columns = 0
        self._require(text, _LONG_TEXTS)


def _column_number(letters: str) -> int:
    return sum(26**at * (ord(letter) - 64) for at, letter in enumerate(reversed(letters)))
