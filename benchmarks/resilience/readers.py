"""What must hold for any bytes that reach the upload reader or the invite reader."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
import safetensors.numpy
from google.protobuf.message import DecodeError

from coordinator.rounds.aggregation import weighted_mean
from fedcore.errors import FedmeritError
from fedcore.models.store import ModelStore
from fedcore.models.tensors import ModelLayout, Tensors, serialise
from fedcore.rpc.transfer import announced_bytes, piece_chunks
from fedcore.security.authority import Authority
from fedcore.security.invite import Invite
from fedcore.stubs.coordinator_pb2 import UploadModelRequest
from fedcore.stubs.models_pb2 import ModelHeader

MODEL: Tensors = {
    "weight": np.array([[0.5, -1, 2], [3, 4, -5]], np.float32),
    "half": np.array([1, 2], np.float16),
    "steps": np.array(7),
}
BETWEEN_MESSAGES = b"\xfe\xfd\xfc"


class UploadReader:
    def __init__(self, folder: Path) -> None:
        self._folder, self._models = folder, ModelStore(folder)
        self._start = self._models.add(MODEL)
        self._model_layout = ModelLayout.of(MODEL)
        self.file = serialise(MODEL)
        self.stream = BETWEEN_MESSAGES.join(part.SerializeToString() for part in _sent(self.file))

    def read_file(self, content: bytes) -> bool:
        """Any file, sent with the right checksums. Returns whether it was accepted."""
        return self._read(iter(_sent(content)))

    def read_stream(self, content: bytes) -> bool:
        """Any messages."""
        return self._read(map(UploadModelRequest.FromString, content.split(BETWEEN_MESSAGES)))

    def _read(self, messages: Iterator[UploadModelRequest]) -> bool:
        try:
            header = next(messages).header
            body = announced_bytes(header, messages, self._model_layout.largest_file)
            name = self._models.receive(
                body, header.sha256, self._model_layout, offset=header.offset, sender="site"
            )
        except (FedmeritError, DecodeError):
            assert len(list(self._folder.iterdir())) <= 2, "more is left than one partial model"
            return False
        path = self._models.path(name)
        theirs = safetensors.numpy.load(path.read_bytes())
        mean = weighted_mean(self._models.path(self._start), [(path, 1.0)])
        for key, array in MODEL.items():
            assert (theirs[key].dtype, theirs[key].shape) == (array.dtype, array.shape)
            assert np.isfinite(mean[key]).all()
            assert key == "steps" or np.array_equal(mean[key], theirs[key])
        self._models.keep_only([self._start])
        return True


class InviteReader:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "site.invite"
        made = Authority.create(folder / "authority.pem").issue("invite", "site", timedelta(1))
        Invite(
            address="127.0.0.1:7450",
            authority=made.authority.decode(),
            certificate=made.certificate.decode(),
            key=made.key.decode(),
        ).save(self._path)
        self.file = self._path.read_bytes()

    def read_file(self, content: bytes) -> bool:
        self._path.write_bytes(content)
        with suppress(FedmeritError):
            invite = Invite.load(self._path)
            assert invite.holder.fingerprint and invite.identity.key
            return True
        return False


def _sent(content: bytes) -> list[UploadModelRequest]:
    header = ModelHeader(sha256=hashlib.sha256(content).hexdigest(), size=len(content))
    chunks = [UploadModelRequest(chunk=chunk) for chunk in piece_chunks([memoryview(content)])]
    return [UploadModelRequest(header=header), *chunks]
