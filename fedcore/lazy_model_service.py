"""ModelService for a service that should not build a network only to learn its layout."""

from collections.abc import Callable, Iterator
from functools import cache

from fedcore.model_store import ModelStore
from fedcore.rpc.model_service import ModelServicer
from fedcore.rpc.server import Context
from fedcore.stubs import models_pb2 as wire
from fedcore.tensors import Blueprint


class LazyModelServicer(ModelServicer):
    """Only an upload needs the blueprint, and some runs send this service none."""

    def __init__(self, models: ModelStore, blueprint: Callable[[], Blueprint]) -> None:
        super().__init__(models, Blueprint({}, 0))
        self._receiver = cache(lambda: ModelServicer(models, blueprint()))

    def PutModel(
        self, request_iterator: Iterator[wire.PutModelRequest], context: Context
    ) -> wire.PutModelResponse:
        return self._receiver().PutModel(request_iterator, context)
