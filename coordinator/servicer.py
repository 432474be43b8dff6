"""The coordinator over gRPC."""

from collections.abc import Iterator

from coordinator.core import Coordinator
from fedcore.rpc.messages import from_message, to_message
from fedcore.rpc.server import Context, caller
from fedcore.rpc.transfer import announced_bytes, file_chunks
from fedcore.stubs import coordinator_pb2 as wire
from fedcore.stubs import coordinator_pb2_grpc, operator_pb2, operator_pb2_grpc
from fedcore.tasks import Claim, TaskId

LONGEST_WAIT = 20.0


class SiteServicer(coordinator_pb2_grpc.CoordinatorServiceServicer):
    def __init__(self, coordinator: Coordinator) -> None:
        self._board, self._federation = coordinator.board, coordinator.federation

    def GetFederation(
        self, request: wire.GetFederationRequest, context: Context
    ) -> wire.GetFederationResponse:
        self._board.admit(caller(context).name)
        return to_message(self._federation, wire.GetFederationResponse)

    def Join(self, request: wire.JoinRequest, context: Context) -> wire.JoinResponse:
        self._board.join(caller(context).name, from_message(request.claim, Claim))
        return wire.JoinResponse()

    def NextTask(self, request: wire.NextTaskRequest, context: Context) -> wire.NextTaskResponse:
        task, finished = self._board.next_task(caller(context).name, LONGEST_WAIT)
        return wire.NextTaskResponse(
            task=to_message(task, wire.Task) if task else None, finished=finished
        )

    def DownloadModel(
        self, request: wire.DownloadModelRequest, context: Context
    ) -> Iterator[wire.DownloadModelResponse]:
        path = self._board.start_model(caller(context).name, from_message(request.task, TaskId))
        for chunk in file_chunks(path):
            yield wire.DownloadModelResponse(chunk=chunk)

    def UploadModel(
        self, request_iterator: Iterator[wire.UploadModelRequest], context: Context
    ) -> wire.UploadModelResponse:
        first = next(request_iterator, wire.UploadModelRequest())
        site, task = caller(context).name, from_message(first.task, TaskId)
        if not self._board.has_delivered(site, task, first.header.sha256):
            size = self._board.start_model(site, task).stat().st_size
            body = announced_bytes(first.header, request_iterator, size)
            self._board.deliver(site, task, body, first.header.sha256)
        return wire.UploadModelResponse()


class OperatorServicer(operator_pb2_grpc.OperatorServiceServicer):
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def GetStatus(
        self, request: operator_pb2.GetStatusRequest, context: Context
    ) -> operator_pb2.GetStatusResponse:
        status = to_message(self._coordinator.bulletin.status, operator_pb2.Status)
        return operator_pb2.GetStatusResponse(status=status)

    def WatchStatus(
        self, request: operator_pb2.WatchStatusRequest, context: Context
    ) -> Iterator[operator_pb2.WatchStatusResponse]:
        for update in self._coordinator.bulletin.watch(context.is_active):
            yield to_message(update, operator_pb2.WatchStatusResponse)

    def GetReport(
        self, request: operator_pb2.GetReportRequest, context: Context
    ) -> operator_pb2.GetReportResponse:
        return to_message(self._coordinator.report(), operator_pb2.GetReportResponse)
