"""A site's calls about its gain, once the run is over."""

import logging

from fedcore.errors import InvalidInput
from fedcore.messages.gain import Gain, GainTask
from fedcore.models.tensors import Tensors, read_tensors
from fedcore.rpc.messages import from_message, to_message
from fedcore.stubs import gain_pb2
from fedcore.stubs import holdout_pb2 as wire
from fedcore.system.logs import fields
from participant.client import Participant
from participant.connection import Connection
from participant.gain_files import GainFiles, OwnGain

logger = logging.getLogger("fedmerit.participant")


def find_gain(participant: Participant, files: GainFiles) -> OwnGain | None:
    """None if the site has no holdout."""
    connection, claim = participant.connection, participant.runner.claim()
    if not claim.holdout_samples:
        return None
    answer = connection.call(lambda: connection.holdouts.GetGainTask(wire.GetGainTaskRequest()))
    task = from_message(answer, GainTask)

    def download(sha256: str) -> Tensors:
        path = participant.download(
            lambda offset: connection.holdouts.DownloadGainModel(
                wire.DownloadGainModelRequest(sha256=sha256, offset=offset)
            ),
            sha256,
            task.model_bytes,
        )
        return read_tensors(path)

    try:
        if known := files.known(task, claim):
            return known
        if words := participant.limits.objection_to(task.recipe, is_audit=False):
            raise InvalidInput(f"The gain was not measured: {words}.")
        first, joint = download(task.first_model), download(task.joint_model)
    finally:
        connection.folder.connected.unlink(missing_ok=True)
    logger.info("Training alone, to compare with the joint model", extra=fields("training_alone"))
    findings = participant.runner.measure_gain(task, first, joint)
    return files.save(findings, task, claim, participant.federation)


def share_gain(connection: Connection, gain: Gain) -> None:
    connection.folder.note_sending("gain", **gain.model_dump())
    request = wire.ShareGainRequest(gain=to_message(gain, gain_pb2.Gain))
    connection.call(lambda: connection.holdouts.ShareGain(request))
    connection.folder.connected.unlink(missing_ok=True)
