"""The sites' calls over gRPC. A site is whoever its certificate names."""

from collections.abc import Iterator

from coordinator.core import Coordinator
from coordinator.roster import Roster
from fedcore.certificates import requested_key
from fedcore.reports import Declining
from fedcore.rpc.messages import from_message, to_message
from fedcore.rpc.protocol import check_protocol
from fedcore.rpc.server import Context, caller
from fedcore.rpc.transfer import announced_bytes, file_chunks
from fedcore.stubs import coordinator_pb2 as wire
from fedcore.stubs import coordinator_pb2_grpc, enrolment_pb2, enrolment_pb2_grpc
from fedcore.tasks import Claim, Federation, TaskId

LONGEST_WAIT = 20.0


class EnrolmentServicer(enrolment_pb2_grpc.EnrolmentServiceServicer):
    def __init__(self, federation: Federation, roster: Roster) -> None:
        self._federation, self._roster = federation, roster

    def CheckInvite(
        self, request: enrolment_pb2.CheckInviteRequest, context: Context
    ) -> enrolment_pb2.CheckInviteResponse:
        check_protocol(request.protocol)
        self._roster.check_invite(caller(context))
        federation = to_message(self._federation, wire.GetFederationResponse)
        return enrolment_pb2.CheckInviteResponse(federation=federation)

    def Enrol(
        self, request: enrolment_pb2.EnrolRequest, context: Context
    ) -> enrolment_pb2.EnrolResponse:
        check_protocol(request.protocol)
        certificate = self._roster.enrol(caller(context), requested_key(request.signing_request))
        return enrolment_pb2.EnrolResponse(certificate=certificate.decode())

    def Renew(
        self, request: enrolment_pb2.RenewRequest, context: Context
    ) -> enrolment_pb2.RenewResponse:
        return enrolment_pb2.RenewResponse(certificate=self._roster.renew(caller(context)).decode())


class SiteServicer(coordinator_pb2_grpc.CoordinatorServiceServicer):
    def __init__(self, coordinator: Coordinator, roster: Roster) -> None:
        self._coordinator, self._board, self._roster = coordinator, coordinator.board, roster

    def GetFederation(
        self, request: wire.GetFederationRequest, context: Context
    ) -> wire.GetFederationResponse:
        self._site(context)
        check_protocol(request.protocol)
        return to_message(self._coordinator.federation, wire.GetFederationResponse)

    def Join(self, request: wire.JoinRequest, context: Context) -> wire.JoinResponse:
        self._board.join(self._site(context), from_message(request.claim, Claim))
        return wire.JoinResponse()

    def NextTask(self, request: wire.NextTaskRequest, context: Context) -> wire.NextTaskResponse:
        task, finished = self._board.next_task(self._site(context), LONGEST_WAIT)
        self._site(context)  # its key may have been replaced while it waited
        return wire.NextTaskResponse(
            task=to_message(task, wire.Task) if task else None,
            finished=finished,
            cohort=self._board.cohort if task else 0,
        )

    def DownloadModel(
        self, request: wire.DownloadModelRequest, context: Context
    ) -> Iterator[wire.DownloadModelResponse]:
        path = self._board.start_model(self._site(context), from_message(request.task, TaskId))
        for chunk in file_chunks(path):
            self._site(context)  # a site that is shut out does not get the rest
            yield wire.DownloadModelResponse(chunk=chunk)

    def UploadModel(
        self, request_iterator: Iterator[wire.UploadModelRequest], context: Context
    ) -> wire.UploadModelResponse:
        site = self._site(context)
        first = next(request_iterator, wire.UploadModelRequest())
        task = from_message(first.task, TaskId)
        if not self._board.has_delivered(site, task, first.header.sha256):
            size = self._board.start_model(site, task).stat().st_size

            def body(chunks: Iterator[bytes]) -> Iterator[bytes]:
                yield from chunks
                self._site(context)  # its key may have been replaced while it sent

            chunks = announced_bytes(first.header, request_iterator, size)
            self._board.deliver(site, task, body(chunks), first.header.sha256)
        return wire.UploadModelResponse()

    def DeclineTask(
        self, request: wire.DeclineTaskRequest, context: Context
    ) -> wire.DeclineTaskResponse:
        site, declining = self._site(context), from_message(request, Declining)
        self._board.decline(site, declining.task, declining.reason)
        return wire.DeclineTaskResponse()

    def Leave(self, request: wire.LeaveRequest, context: Context) -> wire.LeaveResponse:
        self._board.leave(self._site(context))
        return wire.LeaveResponse()

    def GetResult(self, request: wire.GetResultRequest, context: Context) -> wire.GetResultResponse:
        return to_message(self._coordinator.result(self._site(context)), wire.GetResultResponse)

    def DownloadFinalModel(
        self, request: wire.DownloadFinalModelRequest, context: Context
    ) -> Iterator[wire.DownloadFinalModelResponse]:
        for chunk in file_chunks(self._coordinator.final_model(self._site(context))):
            self._site(context)
            yield wire.DownloadFinalModelResponse(chunk=chunk)

    def _site(self, context: Context) -> str:
        return self._roster.recognise(caller(context))
