"""A site's side of the conversation with the coordinator."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc

from fedcore.errors import InvalidInput, OutOfTurn
from fedcore.model_store import ModelStore
from fedcore.rpc.client import patiently
from fedcore.rpc.messages import from_message, to_message
from fedcore.rpc.transfer import checked_bytes, file_chunks, header_of
from fedcore.stubs import coordinator_pb2 as wire
from fedcore.stubs import coordinator_pb2_grpc
from fedcore.tasks import Federation, Task
from participant.core import Performer

logger = logging.getLogger("fedmerit.participant")

PEER = "the coordinator"


def take_part(channel: grpc.Channel, prepare: Callable[[Federation], Performer]) -> None:
    """Returns when the run is over. `prepare` loads the site's data, once."""
    stub = coordinator_pb2_grpc.CoordinatorServiceStub(channel)
    answer = patiently(lambda: stub.GetFederation(wire.GetFederationRequest()), PEER)
    performer = prepare(from_message(answer, Federation))
    join = wire.JoinRequest(claim=to_message(performer.claim(), wire.Claim))
    with TemporaryDirectory(prefix="fedmerit-") as scratch:
        models = ModelStore(Path(scratch))
        while True:
            try:
                news = patiently(lambda: stub.NextTask(wire.NextTaskRequest()), PEER)
            except OutOfTurn:  # at first, and whenever the coordinator has restarted
                patiently(lambda: stub.Join(join), PEER)
                continue
            if news.finished:
                return
            if news.HasField("task"):
                _do_task(stub, models, performer, news.task)


def _do_task(
    stub: coordinator_pb2_grpc.CoordinatorServiceStub,
    models: ModelStore,
    performer: Performer,
    message: wire.Task,
) -> None:
    task = from_message(message, Task)

    def download() -> None:
        stream = stub.DownloadModel(wire.DownloadModelRequest(task=message.id))
        models.receive(checked_bytes(stream), task.start_model)

    def upload(sha256: str) -> Iterator[wire.UploadModelRequest]:
        path = models.path(sha256)
        yield wire.UploadModelRequest(task=message.id, header=header_of(path, sha256))
        for chunk in file_chunks(path):
            yield wire.UploadModelRequest(chunk=chunk)

    try:
        patiently(download, PEER)
        trained = models.add(performer.perform(task, models.read(task.start_model)))
        patiently(lambda: stub.UploadModel(upload(trained)), PEER)
        logger.info("Round %d: sent the %s model %s", task.id.round, task.id.kind, trained)
    except (OutOfTurn, InvalidInput) as error:
        logger.warning("Round %d: %s", task.id.round, error)
    finally:
        models.keep_only(())
