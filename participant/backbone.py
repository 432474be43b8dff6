"""A frozen backbone's weights come from the coordinator, so that a site needs no internet."""

from fedcore.messages.schema import Schema
from fedcore.models.store import ModelStore
from fedcore.pretrained.weights import keep_weights
from fedcore.rpc.transfer import checked_bytes
from fedcore.stubs.coordinator_pb2 import DownloadBackboneRequest
from fedcore.system.progress import tracked
from participant.connection import Connection
from participant.limits import Limits


def fetch_backbone(connection: Connection, schema: Schema, limits: Limits) -> None:
    """Unless this machine has it. One that trains comes in each round's model instead."""
    if not (backbone := schema.backbone) or not backbone.is_frozen:
        return
    limits.check_model_size(size := backbone.file_bytes)

    def resume(cache: ModelStore) -> None:
        offset = cache.held(backbone.sha256)
        stream = connection.stub.DownloadBackbone(DownloadBackboneRequest(offset=offset))
        chunks = checked_bytes(stream, size, offset)
        chunks = tracked(chunks, "Fetching the pretrained network", size - offset, len)
        cache.receive(chunks, backbone.sha256, offset=offset)

    # The cache is locked only during an attempt. A coordinator on this machine needs it to start.
    connection.call(lambda: keep_weights(backbone, resume))
