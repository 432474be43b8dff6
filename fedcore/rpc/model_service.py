"""Both ends of ModelService, which keeps the next service's model cache in step."""

from collections.abc import Collection, Iterator
from functools import partial

import grpc

from fedcore.model_store import ModelStore
from fedcore.rpc.server import Context
from fedcore.rpc.transfer import announced_bytes, checked_bytes, file_chunks, header_of
from fedcore.stubs import models_pb2 as wire
from fedcore.stubs import models_pb2_grpc
from fedcore.tensors import Blueprint, check_tensors


class ModelServicer(models_pb2_grpc.ModelServiceServicer):
    def __init__(self, models: ModelStore, blueprint: Blueprint) -> None:
        self._models, self._blueprint = models, blueprint

    def ListMissingModels(
        self, request: wire.ListMissingModelsRequest, context: Context
    ) -> wire.ListMissingModelsResponse:
        missing = [name for name in request.sha256 if name not in self._models]
        return wire.ListMissingModelsResponse(sha256=missing)

    def PutModel(
        self, request_iterator: Iterator[wire.PutModelRequest], context: Context
    ) -> wire.PutModelResponse:
        header = next(request_iterator, wire.PutModelRequest()).header
        body = announced_bytes(header, request_iterator, self._blueprint.size)
        self._models.receive(body, header.sha256, partial(check_tensors, self._blueprint))
        return wire.PutModelResponse()

    def GetModel(
        self, request: wire.GetModelRequest, context: Context
    ) -> Iterator[wire.GetModelResponse]:
        for chunk in file_chunks(self._models.path(request.sha256)):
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
        for name in self._stub.ListMissingModels(request).sha256:
            self._local.path(name)  # an error inside a request stream would lose its message
            self._stub.PutModel(self._upload(name))

    def pull(self, name: str) -> None:
        stream = self._stub.GetModel(wire.GetModelRequest(sha256=name))
        self._local.receive(checked_bytes(stream), name)

    def prune(self, keep: Collection[str]) -> None:
        self._stub.PruneModels(wire.PruneModelsRequest(keep=keep))

    def _upload(self, name: str) -> Iterator[wire.PutModelRequest]:
        path = self._local.path(name)
        yield wire.PutModelRequest(header=header_of(path, name))
        for chunk in file_chunks(path):
            yield wire.PutModelRequest(chunk=chunk)
