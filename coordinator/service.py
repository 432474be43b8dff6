"""Starts the coordinator from a run's folder."""

import logging

import grpc

from coordinator.core import Coordinator
from coordinator.remote_assessor import RemoteAssessor
from coordinator.servicer import OperatorServicer, SiteServicer
from fedcore.background import in_background
from fedcore.errors import FedmeritError
from fedcore.folder import RunFolder
from fedcore.identity import Identity
from fedcore.rpc.client import connect
from fedcore.rpc.server import start_server
from fedcore.stubs import coordinator_pb2_grpc, operator_pb2_grpc

logger = logging.getLogger("fedmerit.coordinator")


def start(folder: RunFolder) -> grpc.Server:
    """It goes on answering after the run has ended."""
    coordinator = Coordinator(folder)
    identity, network = Identity.load(folder.tls / "coordinator"), coordinator.settings.network

    def register(server: grpc.Server) -> None:
        coordinator_pb2_grpc.add_CoordinatorServiceServicer_to_server(
            SiteServicer(coordinator), server
        )
        operator_pb2_grpc.add_OperatorServiceServicer_to_server(
            OperatorServicer(coordinator), server
        )

    def play() -> None:
        channel = connect(network.address("contribution"), "contribution", identity)
        try:
            coordinator.run(RemoteAssessor(channel, coordinator.models, coordinator.bulletin))
        except Exception as error:
            logger.error("The run failed: %s", error, exc_info=not isinstance(error, FedmeritError))

    server = start_server(network.address("coordinator"), identity, register)
    in_background(play)
    return server
