"""A model file as a stream of checksummed chunks, which can start at any byte."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from zlib_ng.zlib_ng import crc32  # zlib's own takes nine times as long

from fedcore.errors import Corrupted, InvalidInput
from fedcore.models.store import check_sha256
from fedcore.stubs.models_pb2 import Chunk, ModelHeader

CHUNK_BYTES = 1 << 19
# A smaller model is sent whole, which is quicker than asking how much of it has arrived.
RESUMED_BYTES = 4 << 20


class HasChunk(Protocol):
    @property
    def chunk(self) -> Chunk: ...


def file_chunks(path: Path, offset: int = 0) -> Iterator[Chunk]:
    with path.open("rb") as file:
        file.seek(min(offset, path.stat().st_size))
        while data := file.read(CHUNK_BYTES):
            yield _chunk(data)


def piece_chunks(pieces: Iterable[memoryview], offset: int = 0) -> Iterator[Chunk]:
    """The same chunks, of a file that exists only as pieces in memory."""
    parts: list[memoryview] = []
    room = CHUNK_BYTES
    for piece in pieces:
        piece, offset = piece[offset:], max(0, offset - len(piece))
        while len(piece) >= room:
            yield _chunk(b"".join([*parts, piece[:room]]))
            piece, parts, room = piece[room:], [], CHUNK_BYTES
        parts.append(piece)
        room -= len(piece)
    if room < CHUNK_BYTES:
        yield _chunk(b"".join(parts))


def checked_bytes(
    messages: Iterable[HasChunk], size: int | None = None, offset: int = 0
) -> Iterator[bytes]:
    received = offset
    for message in messages:
        data = message.chunk.data  # each read of the field copies it
        received += len(data)
        if not data:
            raise InvalidInput("Every message after the header needs a chunk with data.")
        if size is not None and received > size:
            raise InvalidInput(f"The stream is longer than the {size} bytes that it announced.")
        if crc32(data) != message.chunk.crc32:
            raise Corrupted(f"The chunk that ends at byte {received} does not match its CRC-32.")
        yield data
    if size is not None and received < size:
        raise Corrupted(f"The stream ended after {received} of {size} bytes.")


def announced_bytes(header: ModelHeader, rest: Iterable[HasChunk], largest: int) -> Iterator[bytes]:
    """The body of an upload. One that cannot be this federation's model is refused unread."""
    if not header.sha256:
        raise InvalidInput("The first message needs a header with the model's SHA-256 and size.")
    check_sha256(header.sha256)
    if header.size > largest:
        raise InvalidInput(f"{header.size} bytes are too many: a model has at most {largest}.")
    if header.offset > header.size:
        raise InvalidInput(f"The offset {header.offset} is past the size {header.size}.")
    return checked_bytes(rest, header.size, header.offset)


def _chunk(data: bytes) -> Chunk:
    return Chunk(data=data, crc32=crc32(data))
