"""The bytes of a table: from standard input, a compressed file or an archive."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from fedcore.data import limits
from fedcore.data.messages import listed, problem, quoted

STANDARD_INPUT_NAME = Path("standard input")
PIECE_BYTES = 2**22
# zipfile raises RuntimeError for a password, and for a method that it lacks.
DAMAGE = (
    *(OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError),
    *(zipfile.BadZipFile, tarfile.TarError, pa.ArrowException),
)
_COMPRESSIONS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda raw: pa.CompressedInputStream(raw, "zstd"),
    rb"\x04\x22\x4d\x18": lambda raw: pa.CompressedInputStream(raw, "lz4"),
}
# Parts that make a zip file a document, and not an archive.
_DOCUMENTS = {"[Content_Types].xml", "xl/workbook.xml", "META-INF/manifest.xml"}


@cache
def standard_input() -> bytes:
    """Kept, since it cannot be read twice."""
    if sys.stdin is None or sys.stdin.isatty():
        raise problem(STANDARD_INPUT_NAME, "nothing is piped in. Pipe a table in, or name a file.")
    return b"".join(_pieces(STANDARD_INPUT_NAME, sys.stdin.buffer, lambda: limits.TABLE_BYTES))


def unpacked(path: Path, content: bytes, member: str = "") -> bytes:
    """`member` names a file within an archive, which is needless if it holds only one."""
    packed = len(content)
    try:
        content = _decompressed(path, content, packed)
        if (inner := _from_archive(path, content, packed, member)) is not None:
            return _decompressed(path, inner, packed)
    except DAMAGE as error:
        raise problem(path, f"it cannot be unpacked ({error}). Copy or pack it again.") from error
    if member:
        raise problem(path, "there is no such file or folder.")
    return content


def _pieces(path: Path, stream: Any, packed: Callable[[], float]) -> list[bytes]:
    """`packed` is how much has been read of the packed form, so a bomb shows at its start."""
    pieces, size = [], 0
    while piece := stream.read(PIECE_BYTES):
        size += len(piece)
        limits.require(path, size, limits.TABLE_BYTES, "bytes", "Use fewer rows.")
        limits.require_in_proportion(
            path, int(packed()), size, "If it is a table, unpack it first."
        )
        pieces.append(piece)
    return pieces


def _decompressed(path: Path, content: bytes, packed: int) -> bytes:
    for signature, opener in _COMPRESSIONS.items():
        if re.match(signature, content):
            raw = io.BytesIO(content)
            return b"".join(_pieces(path, opener(raw), _progress(raw, packed / len(content))))
    return content


def _progress(raw: io.BytesIO, scale: float) -> Callable[[], float]:
    start = raw.tell()
    return lambda: (raw.tell() - start) * scale


def _from_archive(path: Path, content: bytes, packed: int, member: str) -> bytes | None:
    raw = io.BytesIO(content)
    if content.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(raw)
        if _DOCUMENTS & set(archive.namelist()):
            return None
        files = [one.filename for one in archive.filelist if not one.is_dir()]
        stream = archive.open(_chosen(path, files, member))
        return b"".join(_pieces(path, stream, _progress(raw, packed / len(content))))
    if content[257:262] == b"ustar":
        with tarfile.open(fileobj=raw, mode="r:") as tar:
            name = _chosen(path, [one.name for one in tar if one.isfile()], member)
            return b"".join(_pieces(path, tar.extractfile(name), lambda: packed))
    return None


def _chosen(path: Path, files: Collection[str], member: str) -> str:
    shown = [name for name in files if not re.search(r"(?:^|/)(?:\.[^/]|__MACOSX/)", name)]
    fitting = [name for name in shown if not member or PurePosixPath(name) == PurePosixPath(member)]
    if len(fitting) == 1:
        return fitting[0]
    if member or not shown:
        raise problem(path, f"the archive has no such file. It holds {listed(shown) or 'none'}.")
    raise problem(
        path,
        f"the archive holds several files: {listed(shown)}. Name one, as in "
        f"{quoted(f'{path.name}/{shown[0]}')}.",
    )
