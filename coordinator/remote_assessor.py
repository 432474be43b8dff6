"""The contribution service, as the coordinator reaches it over gRPC."""

from collections.abc import Callable, Collection
from typing import TypeVar

import grpc

from fedcore.assessment import (
    ExamOrder,
    Finding,
    GanProgress,
    Measurement,
    Scores,
    Scoring,
    Screening,
)
from fedcore.model_store import ModelStore
from fedcore.rpc.client import patiently
from fedcore.rpc.messages import from_message, to_message
from fedcore.rpc.model_service import RemoteModels
from fedcore.stubs import contribution_pb2 as wire
from fedcore.stubs import contribution_pb2_grpc, gan_pb2

Result = TypeVar("Result")
PEER = "the contribution service"


class RemoteAssessor:
    """Every call waits for the service, so a run never goes on unscreened."""

    def __init__(
        self, channel: grpc.Channel, models: ModelStore, on_wait: Callable[[str], None]
    ) -> None:
        self._stub = contribution_pb2_grpc.ContributionServiceStub(channel)
        self._remote, self._on_wait = RemoteModels(channel, models), on_wait

    def draw_model(self, seed: int, *, for_audit: bool) -> tuple[str, int]:
        def draw() -> tuple[str, int]:
            drawn = self._stub.DrawModel(wire.DrawModelRequest(seed=seed, for_audit=for_audit))
            self._remote.pull(drawn.sha256)
            return drawn.sha256, drawn.parameters

        return self._call([], draw)

    def screen(self, screening: Screening) -> list[Finding]:
        request = to_message(screening, wire.ScreenRequest)
        response = self._call(screening.models, lambda: self._stub.Screen(request))
        return [from_message(finding, Finding) for finding in response.findings]

    def prepare_exam(self, order: ExamOrder, on_progress: Callable[[GanProgress], None]) -> None:
        def follow() -> None:
            request = wire.PrepareExamRequest(exam=to_message(order, gan_pb2.ExamOrder))
            for response in self._stub.PrepareExam(request):
                on_progress(from_message(response.progress, GanProgress))

        self._call([order.joint_model], follow)

    def score(self, scoring: Scoring) -> Scores:
        request = to_message(scoring, wire.ScoreRequest)
        return from_message(self._call(scoring.models, lambda: self._stub.Score(request)), Scores)

    def measure(self, model: str) -> Measurement:
        response = self._call([model], lambda: self._stub.Measure(wire.MeasureRequest(model=model)))
        return from_message(response.measurement, Measurement)

    def keep_only(self, models: Collection[str]) -> None:
        self._call([], lambda: self._remote.prune(models))

    def _call(self, needed: Collection[str], call: Callable[[], Result]) -> Result:
        def attempt() -> Result:
            if needed:
                self._remote.push(needed)
            return call()

        return patiently(attempt, PEER, lambda: self._on_wait(PEER))
