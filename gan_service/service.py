"""Starts the GAN service from a run's folder."""

import grpc

from fedcore.models.store import ModelStore
from fedcore.rpc.model_service import ModelServicer
from fedcore.rpc.server import start_server
from fedcore.security.identity import Identity
from fedcore.stubs import gan_pb2_grpc, models_pb2_grpc
from fedcore.system.run_folder import RunFolder
from gan_service.core import ExamGenerator
from gan_service.servicer import GanServicer


def start(folder: RunFolder) -> grpc.Server:
    settings, schema = folder.settings(), folder.schema()
    models = ModelStore(folder.cache("gan"))
    generator = ExamGenerator(settings, schema, models, folder.cache("gan"))
    receiver = ModelServicer(models, generator.model_layout)

    def register(server: grpc.Server) -> None:
        gan_pb2_grpc.add_GanServiceServicer_to_server(GanServicer(generator), server)
        models_pb2_grpc.add_ModelServiceServicer_to_server(receiver, server)

    return start_server(settings.network.bound("gan"), Identity.load(folder.tls / "gan"), register)
