"""A site's side of the conversation with the coordinator."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fedcore.errors import FedmeritError, InvalidInput, OutOfTurn
from fedcore.folder import exclusive, move_durably, write_durably
from fedcore.logs import fields
from fedcore.model_store import ModelStore
from fedcore.reports import Declining, SiteResult
from fedcore.rpc.messages import from_message, to_message
from fedcore.rpc.transfer import HasChunk, checked_bytes, file_chunks, header_of
from fedcore.stubs import coordinator_pb2 as wire
from fedcore.tasks import Federation, Task
from participant.home import task_digest
from participant.limits import Limits
from participant.link import Link

if TYPE_CHECKING:  # a bad invite is reported before torch is imported
    from participant.core import Performer

logger = logging.getLogger("fedmerit.participant")

SENT = {"train": "trained model", "audit": "audit model"}


class Participant:
    """`prepare` loads the site's data. Its errors quote that data, and never leave the site."""

    def __init__(
        self, link: Link, prepare: Callable[[Federation], "Performer"], limits: Limits
    ) -> None:
        self._link, self._home, self._prepare, self._limits = link, link.home, prepare, limits
        self._federation: Federation | None = None

    def take_part(self) -> None:
        """Returns when the run is over."""
        link, home = self._link, self._home
        home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with exclusive(home.lock, f"{link.holder.name} is already running from {home.root}."):
            link.certify()
            name, mark = link.holder.name, link.holder.fingerprint
            details = fields("enrolled", site=name, fingerprint=mark)
            logger.info("This is %s, with the key fingerprint %s", name, mark, extra=details)
            self._models = ModelStore(home.root / "models")
            try:
                self._join()
                while not (news := self._next()).finished:
                    if news.HasField("task"):
                        self._answer(from_message(news.task, Task), news.cohort)
            finally:
                home.connected.unlink(missing_ok=True)

    def fetch_result(self) -> SiteResult:
        """Save the final model and the site's own line of the report."""
        link, home = self._link, self._home
        answer = link.call(lambda: link.stub.GetResult(wire.GetResultRequest()))
        result, request = from_message(answer, SiteResult), wire.DownloadFinalModelRequest()
        model = link.call(
            lambda: self._receive(link.stub.DownloadFinalModel(request), result.model.sha256)
        )
        move_durably(model, home.model_file)
        home.model_file.chmod(0o600)
        write_durably(home.result_file, result.model_dump_json(indent=1).encode())
        home.connected.unlink(missing_ok=True)
        return result

    def _join(self) -> None:
        link, federation = self._link, self._link.federation()
        if federation != self._federation:
            self._federation, self._performer = federation, self._prepare(federation)
        claim = self._performer.claim()
        self._home.note_sending("counts", **claim.model_dump())
        request = wire.JoinRequest(claim=to_message(claim, wire.Claim))
        link.call(lambda: link.stub.Join(request))
        logger.info("Joined. Waiting for work", extra=fields("joined"))

    def _next(self) -> wire.NextTaskResponse:
        link = self._link
        while True:
            link.certify()
            with suppress(OutOfTurn):  # the coordinator has restarted
                news: wire.NextTaskResponse = link.call(
                    lambda: link.stub.NextTask(wire.NextTaskRequest())
                )
                return news
            self._join()

    def _answer(self, task: Task, cohort: int) -> None:
        link, number = self._link, task.id.round
        audits = self._home.audits_besides(task) if task.id.kind == "audit" else 0
        try:
            if objection := self._limits.objection(task, cohort, audits):
                reason, words = objection
                details = fields("declined", round=number, kind=task.id.kind, reason=reason)
                logger.warning(
                    "Round %d: declined to %s: %s", number, task.id.kind, words, extra=details
                )
                request = to_message(
                    Declining(task=task.id, reason=reason), wire.DeclineTaskRequest
                )
                link.call(lambda: link.stub.DeclineTask(request))
            else:
                self._perform(task)
        except OutOfTurn as error:
            logger.warning("Round %d: %s", number, error, extra=fields("too_late", round=number))
        finally:
            self._models.keep_only(())

    def _perform(self, task: Task) -> None:
        link, models, number = self._link, self._models, task.id.round
        task_id = to_message(task.id, wire.TaskId)
        request = wire.DownloadModelRequest(task=task_id)
        link.call(lambda: self._receive(link.stub.DownloadModel(request), task.start_model))
        trained = models.add(self._performer.perform(task, models.read(task.start_model)))
        path = models.path(trained)
        header = header_of(path, trained)

        def upload() -> Iterator[wire.UploadModelRequest]:
            yield wire.UploadModelRequest(task=task_id, header=header)
            for chunk in file_chunks(path):
                yield wire.UploadModelRequest(chunk=chunk)

        self._home.note_sending(
            SENT[task.id.kind],
            round=number,
            bytes=header.size,
            sha256=trained,
            start=task.start_model,
            task=task_digest(task),
        )
        try:
            link.call(lambda: link.stub.UploadModel(upload()))
        except InvalidInput as error:
            logger.warning("Round %d: %s", number, error, extra=fields("refused", round=number))

    def _receive(self, stream: Iterable[HasChunk], sha256: str) -> Path:
        def bounded() -> Iterator[bytes]:
            size = 0
            for data in checked_bytes(stream):
                self._limits.check_model_size(size := size + len(data))
                yield data

        return self._models.path(self._models.receive(bounded(), sha256))


def leave(link: Link) -> None:
    if not link.is_enrolled:
        raise FedmeritError(f"{link.home.root} holds no key for this invite: it has not joined.")
    link.call(lambda: link.stub.Leave(wire.LeaveRequest()))
    link.home.connected.unlink(missing_ok=True)
