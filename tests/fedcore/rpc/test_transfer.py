import zlib

import pytest

from fedcore.errors import Corrupted, InvalidInput
from fedcore.rpc.transfer import CHUNK_BYTES, checked_bytes, file_chunks
from fedcore.stubs.models_pb2 import Chunk, GetModelResponse


def message(data, crc32=None):
    return GetModelResponse(chunk=Chunk(data=data, crc32=crc32 or zlib.crc32(data)))


def test_a_file_of_several_chunks_arrives_whole(tmp_path):
    content = bytes(range(251)) * (CHUNK_BYTES // 100)
    (tmp_path / "file").write_bytes(content)
    messages = [GetModelResponse(chunk=chunk) for chunk in file_chunks(tmp_path / "file")]
    assert len(messages) == 3
    assert b"".join(checked_bytes(messages, len(content))) == content


@pytest.mark.parametrize(
    ("messages", "error"),
    [
        ([message(b"abc", crc32=1)], Corrupted),
        ([message(b"ab")], Corrupted),
        ([message(b"abcd")], InvalidInput),
        ([message(b"")], InvalidInput),
    ],
)
def test_a_stream_that_is_not_what_it_announced(messages, error):
    with pytest.raises(error):
        list(checked_bytes(messages, 3))
