"""Starts the contribution service from a run's folder."""

import grpc

from contribution_service.core import open_examiner
from contribution_service.remote_gan import RemoteGan
from contribution_service.servicer import ContributionServicer
from fedcore.folder import RunFolder
from fedcore.identity import Identity
from fedcore.model_store import ModelStore
from fedcore.rpc.client import connect
from fedcore.rpc.model_service import ModelServicer
from fedcore.rpc.server import start_server
from fedcore.stubs import contribution_pb2_grpc, models_pb2_grpc


def start(folder: RunFolder) -> grpc.Server:
    settings, schema = folder.settings(), folder.schema()
    identity = Identity.load(folder.tls / "contribution")
    models = ModelStore(folder.cache("contribution"))
    gan = RemoteGan(
        connect(settings.network.address("gan"), "gan", identity), models, schema.classes
    )
    examiner = open_examiner(settings, schema, models, gan)
    receiver = ModelServicer(models, examiner.blueprint)

    def register(server: grpc.Server) -> None:
        servicer = ContributionServicer(examiner)
        contribution_pb2_grpc.add_ContributionServiceServicer_to_server(servicer, server)
        models_pb2_grpc.add_ModelServiceServicer_to_server(receiver, server)

    # One request names every site's model, label counts and sketch.
    options = [("grpc.max_receive_message_length", 256 << 20)]
    return start_server(settings.network.bound("contribution"), identity, register, options)
