"""Read a table from wherever it is, with the reader that its content calls for."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import chardet

from fedcore.data import limits, names
from fedcore.data.messages import listed, problem, warn
from fedcore.data.tables.formats.arff import is_arff, read_arff
from fedcore.data.tables.formats.arrow import read_parquet
from fedcore.data.tables.formats.delimited import read_delimited
from fedcore.data.tables.formats.unpacking import STANDARD_INPUT_NAME, standard_input, unpacked
from fedcore.data.tables.formats.workbooks import read_workbook
from fedcore.data.tables.parts import is_parquet_file, read_parts
from fedcore.data.tables.table import Table
from fedcore.settings.source import Data, Source, as_source
from fedcore.settings.values import STANDARD_INPUT
from fedcore.system.patterns import is_pattern, outer_file

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# By how their files start.
_OTHER_FORMATS = {
    rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01\x00": "a Stata file",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "a SAS file",
    rb"\$FL[23]@": "an SPSS file",
    rb"RD[XAB][23]\n|X\n\x00\x00\x00[\x02\x03]": "an R data file",
    rb"MATLAB \d": "a MATLAB file",
    rb"\x89HDF\r\n": "an HDF5 file",
    rb"ARROW1\x00|FEA1\x00": "a Feather file",
    rb"ORC[\x00-\x1f]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x00\x01\x00\x00Standard (?:Jet|ACE)": "an Access database",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"%PDF-": "a PDF",
    rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"|\[\s*\[': "JSON",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|table|\?xml)": "HTML or XML",
    rb"version https://git-lfs": "a Git LFS pointer to a file that was not fetched",
    rb"[+-]?[\d.]+(?:[ \t]\d+:[\d.e+-]+){2,} ?\r?\n": "LIBSVM's sparse format",
}
_BEYOND_ASCII = re.compile(r"([A-Za-z]{0,12}([^\x00-\x7f])\w{0,12})")
_FORMS = "Tables are read from delimited text, ARFF, workbooks, Parquet and databases."


def read_table(data: Data, expected: Collection[str] = (), keep_order: bool = False) -> Table:
    """`expected` column names help to tell the header from title rows, and to choose a sheet.

    The rows of a query are sorted, unless `keep_order` is set.
    """
    source, wanted = as_source(data), {names.key(name) for name in expected if name}
    if source.query:
        from fedcore.data.tables.formats.database import read_query  # SQLAlchemy loads slowly

        return read_query(source, sort=not keep_order)
    if source.path == STANDARD_INPUT:
        named = source.model_copy(update={"path": STANDARD_INPUT_NAME})
        return _read_content(named, standard_input(), wanted)
    if source.path.is_dir() or is_pattern(outer_file(source.path)):
        return read_parts(source, partial(_read_file, wanted=wanted))
    return _read_file(source, wanted)


def _read_file(source: Source, wanted: set[str]) -> Table:
    file = outer_file(source.path)
    limits.require(file, file.stat().st_size, limits.TABLE_BYTES, "bytes", "Use fewer rows.")
    member = "/".join(source.path.relative_to(file).parts)
    return _read_content(source, file.read_bytes(), wanted, member)


def _read_content(source: Source, content: bytes, wanted: set[str], member: str = "") -> Table:
    path, packed = source.path, len(content)
    if content.startswith(b"SQLite format 3\0") and path.is_file():
        from fedcore.data.tables.formats.database import query_needed

        raise query_needed(path)
    content = unpacked(path, content, member)
    if content.startswith(b"PAR1\x15") or content.endswith(b"\0PAR1") or is_parquet_file(path):
        return read_parquet(source, content, packed)
    if content.startswith(_WORKBOOKS):
        return read_workbook(source, content, packed, wanted)
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, content[:4096]):
            raise problem(path, f"this is {kind}. {_FORMS}")
    text, guessed = _decoded(source, content)
    del content
    if not text or text.isspace():
        raise problem(path, "the file is empty. It needs a header and at least one row.")
    table = read_arff(source, text) if is_arff(text) else read_delimited(source, text, wanted)
    return replace(table, guessed=guessed)


def _decoded(source: Source, content: bytes) -> tuple[str, frozenset[str]]:
    """The text, and its encoding if that is a guess."""
    encoding = source.encoding or chardet.detect(content, max_bytes=len(content) + 1)["encoding"]
    cure = "state its encoding with `encoding` or --encoding"
    if encoding is None:
        raise problem(source.path, f"this does not look like text. If it is, {cure}. {_FORMS}")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise problem(
            source.path, f"byte {error.start:,} is not {encoding} text. Mend the file, or {cure}."
        ) from error
    if source.encoding or encoding.lower().startswith(("ascii", "utf")):
        return text.removeprefix("\ufeff"), frozenset()
    # A word for each letter, since a wrong guess often gets most letters right.
    found = reversed(_BEYOND_ASCII.findall(text, 0, 2**16))
    words = list({letter: word for word, letter in found}.values())[::-1][:8]
    shown = f", as in {listed(words)}" if words else ""
    warn(source.path, f"read as {encoding} text{shown}. If letters are wrong, {cure}.")
    return text, frozenset([encoding])
