"""Any bytes are either a sound model, or refused with one of our errors."""

import hashlib
import json

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from benchmarks.resilience.readers import MODEL, InviteReader, UploadReader
from fedcore.errors import Busy, Corrupted, InvalidInput
from fedcore.models.store import ModelStore
from fedcore.models.tensors import BLOCK_VALUES, TYPES, ModelLayout, serialise, type_of
from fedcore.rpc import transfer
from fedcore.system.files import sha256_of

EDITS = st.lists(
    st.tuples(st.integers(0, 2000), st.integers(0, 3), st.binary(max_size=3)), max_size=4
)
SHAPES = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
DTYPES = st.sampled_from([type_of(code) for code in TYPES if code != "BF16"])


def edited(content, edits):
    for place, removed, inserted in edits:
        place %= len(content) or 1
        content = content[:place] + inserted + content[place + removed :]
    return content


@pytest.fixture(scope="module")
def upload(tmp_path_factory):
    return UploadReader(tmp_path_factory.mktemp("upload"))


@pytest.fixture(scope="module")
def invite(tmp_path_factory):
    return InviteReader(tmp_path_factory.mktemp("invite"))


@given(EDITS)
def test_damage_never_crashes_a_reader(upload, invite, edits):
    accepted = [
        upload.read_file(edited(upload.file, edits)),
        upload.read_stream(edited(upload.stream, edits)),
        invite.read_file(edited(invite.file, edits)),
    ]
    assert edits or all(accepted)


@given(st.integers(0, 5), st.floats(width=32))
def test_a_model_is_accepted_exactly_if_it_is_finite(upload, place, value):
    weight = MODEL["weight"].copy()
    weight.flat[place] = value
    assert upload.read_file(safetensors.numpy.save(MODEL | {"weight": weight})) == np.isfinite(
        value
    )


def test_nan_is_found_in_the_last_block_of_a_long_tensor(tmp_path):
    weight = np.zeros(2 * BLOCK_VALUES + 1, type_of("BF16"))
    weight[-1] = np.nan
    with pytest.raises(InvalidInput, match="NaN"):
        content = serialise({"w": weight})
        ModelStore(tmp_path).receive([content], sha256_of([content]), ModelLayout.of({"w": weight}))


def test_a_huge_header_is_refused_unparsed(tmp_path):
    header = json.dumps({"__metadata__": {"padding": "x" * 200_000}}).encode()
    with pytest.raises(InvalidInput, match="header is too long"):
        content = len(header).to_bytes(8, "little") + header
        ModelStore(tmp_path).receive([content], sha256_of([content]), ModelLayout.of(MODEL))


@given(st.dictionaries(st.text(max_size=3), arrays.arrays(DTYPES, SHAPES), max_size=4))
def test_the_library_reads_what_we_write(tensors):
    theirs = safetensors.numpy.load(serialise({name: array.T for name, array in tensors.items()}))
    assert theirs.keys() == tensors.keys()
    for name, array in tensors.items():
        np.testing.assert_array_equal(theirs[name], array.T, strict=True)


@given(st.lists(st.binary(max_size=20), max_size=6), st.integers(0, 130))
def test_pieces_are_chunked_from_any_offset(pieces, offset):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transfer, "CHUNK_BYTES", 7)
        chunks = [chunk.data for chunk in transfer.piece_chunks(map(memoryview, pieces), offset)]
    assert b"".join(chunks) == b"".join(pieces)[offset:]
    assert all(0 < len(chunk) <= 7 for chunk in chunks)


CONTENT = bytes(range(100))
SHA256 = hashlib.sha256(CONTENT).hexdigest()


def broken_after(content):
    yield content
    raise ConnectionError


@given(st.lists(st.integers(0, 100), max_size=4))
def test_a_transfer_resumes_after_any_cuts_and_restarts(tmp_path_factory, cuts):
    folder = tmp_path_factory.mktemp("models")
    for cut in sorted(cuts):
        offset = (store := ModelStore(folder)).held(SHA256, "north")
        with pytest.raises(ConnectionError):
            store.receive(broken_after(CONTENT[offset:cut]), SHA256, offset=offset, sender="north")
    offset = (store := ModelStore(folder)).held(SHA256, "north")
    assert (offset, store.held(SHA256, "south")) == (max(cuts, default=0), 0)
    store.receive([CONTENT[offset:]], SHA256, offset=offset, sender="north")
    assert [path.read_bytes() for path in folder.iterdir()] == [CONTENT]


def test_a_stalled_stream_cannot_touch_the_model_that_overtook_it(tmp_path):
    store = ModelStore(tmp_path)

    def stalled():
        yield CONTENT[:50]
        store.receive([CONTENT[50:]], SHA256, offset=50, sender="north")
        yield b"poison"

    with pytest.raises(Busy):
        store.receive(stalled(), SHA256, sender="north")
    assert store.path(SHA256).read_bytes() == CONTENT


def test_a_sender_holds_one_spool_and_cannot_skip_bytes(tmp_path):
    store = ModelStore(tmp_path)
    for digit in "123":
        with pytest.raises(ConnectionError):
            store.receive(broken_after(CONTENT), digit * 64, sender="north")
    assert len(list(tmp_path.iterdir())) == 1
    with pytest.raises(Corrupted, match="only 100"):
        store.receive([], "3" * 64, offset=101, sender="north")
    store.keep_only([])
    assert not list(tmp_path.iterdir())
