"""Both ends of ModelService, which keeps the next service's model cache in step."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import grpc

from fedcore.models.store import ModelStore
from fedcore.models.tensors import ModelLayout
from fedcore.rpc.server import Context
from fedcore.rpc.transfer import announced_bytes, checked_bytes, file_chunks
from fedcore.stubs import models_pb2 as wire
from fedcore.stubs import models_pb2_grpc


class ModelServicer(models_pb2_grpc.ModelServiceServicer):
    def __init__(self, models: ModelStore, model_layout: Callable[[], ModelLayout]) -> None:
        """Only an upload needs the blueprint, and some runs send a service none."""
        self._models, self._model_layout = models, model_layout

    def ListMissingModels(
        self, request: wire.ListMissingModelsRequest, context: Context
    ) -> wire.ListMissingModelsResponse:
        missing = [name for name in request.sha256 if name not in self._models]
        return wire.ListMissingModelsResponse(
            sha256=missing, offset=map(self._models.held, missing)
        )

    def PutModel(
        self, request_iterator: Iterator[wire.PutModelRequest], context: Context
    ) -> wire.PutModelResponse:
        header = next(request_iterator, wire.PutModelRequest()).header
        body = announced_bytes(header, request_iterator, self._model_layout().largest_file)
        self._models.receive(body, header.sha256, self._model_layout(), offset=header.offset)
        return wire.PutModelResponse()

    def GetModel(
        self, request: wire.GetModelRequest, context: Context
    ) -> Iterator[wire.GetModelResponse]:
        for chunk in file_chunks(self._models.path(request.sha256), request.offset):
            yield wire.GetModelResponse(chunk=chunk)

    def PruneModels(
        self, request: wire.PruneModelsRequest, context: Context
    ) -> wire.PruneModelsResponse:
        self._models.keep_only(set(request.keep))
        return wire.PruneModelsResponse()


class RemoteModels:
    def __init__(self, channel: grpc.Channel, local: ModelStore) -> None:
        self._stub, self._local = models_pb2_grpc.ModelServiceStub(channel), local

    def push(self, names: Collection[str]) -> None:
        request = wire.ListMissingModelsRequest(sha256=sorted(names))
        missing = self._stub.ListMissingModels(request)
        for name, offset in zip(missing.sha256, missing.offset, strict=True):
            # An error inside a request stream would lose its message, so the path is found first.
            self._stub.PutModel(_upload(self._local.path(name), name, offset))

    def pull(self, name: str) -> None:
        offset = self._local.held(name)
        stream = self._stub.GetModel(wire.GetModelRequest(sha256=name, offset=offset))
        self._local.receive(checked_bytes(stream), name, offset=offset)

    def prune(self, keep: Collection[str]) -> None:
        self._stub.PruneModels(wire.PruneModelsRequest(keep=keep))


def _upload(path: Path, name: str, offset: int) -> Iterator[wire.PutModelRequest]:
    header = wire.ModelHeader(sha256=name, size=path.stat().st_size, offset=offset)
    yield wire.PutModelRequest(header=header)
    for chunk in file_chunks(path, offset):
        yield wire.PutModelRequest(chunk=chunk)
