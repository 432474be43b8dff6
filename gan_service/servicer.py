"""The GAN service over gRPC."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fedcore.messages.scoring import ExamOrder
from fedcore.rpc.messages import from_message, to_message
from fedcore.rpc.server import Context
from fedcore.rpc.transfer import CHUNK_BYTES
from fedcore.stubs import gan_pb2 as wire
from fedcore.stubs import gan_pb2_grpc
from gan_service.core import ExamGenerator


class GanServicer(gan_pb2_grpc.GanServiceServicer):
    def __init__(self, generator: Callable[[], ExamGenerator]) -> None:
        self._generator = generator

    def Train(self, request: wire.TrainRequest, context: Context) -> Iterator[wire.TrainResponse]:
        for progress in self._generator().train(from_message(request.exam, ExamOrder)):
            yield wire.TrainResponse(progress=to_message(progress, wire.GanProgress))

    def GetSamples(
        self, request: wire.GetSamplesRequest, context: Context
    ) -> Iterator[wire.GetSamplesResponse]:
        order = from_message(request.exam, ExamOrder) if request.HasField("exam") else None
        features = (
            self._generator().samples(request.class_name, order).features[: request.count or None]
        )
        batches = max(1, min(len(features), math.ceil(features.nbytes / CHUNK_BYTES)))
        for batch in np.array_split(features, batches):
            yield wire.GetSamplesResponse(
                shape=batch.shape, dtype=batch.dtype.name, data=batch.tobytes()
            )
