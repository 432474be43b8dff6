"""Starts the GAN service from a run's folder."""

import grpc

from fedcore.folder import RunFolder
from fedcore.hardware import seeded
from fedcore.identity import Identity
from fedcore.model_store import ModelStore
from fedcore.networks import build_classifier
from fedcore.rpc.model_service import ModelServicer
from fedcore.rpc.server import start_server
from fedcore.state import get_state
from fedcore.stubs import gan_pb2_grpc, models_pb2_grpc
from fedcore.tensors import Blueprint
from gan_service.core import ExamWriter
from gan_service.servicer import GanServicer


def start(folder: RunFolder) -> grpc.Server:
    settings, schema = folder.settings(), folder.schema()
    models = ModelStore(folder.cache("gan"))
    writer = ExamWriter(settings, schema, models, folder.cache("gan"))
    with seeded(0):
        example = models.add(
            get_state(build_classifier(schema, settings.model.architecture, settings.model.code))
        )
    blueprint = Blueprint.of(models.path(example))

    def register(server: grpc.Server) -> None:
        gan_pb2_grpc.add_GanServiceServicer_to_server(GanServicer(writer), server)
        models_pb2_grpc.add_ModelServiceServicer_to_server(ModelServicer(models, blueprint), server)

    return start_server(settings.network.bound("gan"), Identity.load(folder.tls / "gan"), register)
