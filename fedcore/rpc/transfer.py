"""A model file as a stream of checksummed chunks."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from fedcore.errors import Corrupted, InvalidInput
from fedcore.stubs.models_pb2 import Chunk, ModelHeader

CHUNK_BYTES = 1 << 20
# Another writer may order or pad the safetensors header differently.
HEADER_SLACK = 1 << 16


class HasChunk(Protocol):
    @property
    def chunk(self) -> Chunk: ...


def file_chunks(path: Path) -> Iterator[Chunk]:
    with path.open("rb") as file:
        while data := file.read(CHUNK_BYTES):
            yield Chunk(data=data, crc32=zlib.crc32(data))


def header_of(path: Path, sha256: str) -> ModelHeader:
    return ModelHeader(sha256=sha256, size=path.stat().st_size)


def checked_bytes(messages: Iterable[HasChunk], size: int | None = None) -> Iterator[bytes]:
    received = 0
    for message in messages:
        data = message.chunk.data  # each read of the field copies it
        received += len(data)
        if not data:
            raise InvalidInput("Every message after the header needs a chunk with data.")
        if size is not None and received > size:
            raise InvalidInput(f"The stream is longer than the {size} bytes that it announced.")
        if zlib.crc32(data) != message.chunk.crc32:
            raise Corrupted(f"The chunk that ends at byte {received} does not match its CRC-32.")
        yield data
    if size is not None and received < size:
        raise Corrupted(f"The stream ended after {received} of {size} bytes.")


def announced_bytes(
    header: ModelHeader, rest: Iterable[HasChunk], model_size: int
) -> Iterator[bytes]:
    """The body of an upload. One that cannot be this federation's model is refused unread."""
    if not header.sha256:
        raise InvalidInput("The first message needs a header with the model's SHA-256 and size.")
    if header.size > model_size + HEADER_SLACK:
        raise InvalidInput(f"{header.size} bytes are too many: the model has {model_size}.")
    return checked_bytes(rest, header.size)
