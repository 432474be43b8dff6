"""A gRPC server with mutual TLS, roles, health checks and typed errors."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from fedcore.errors import InvalidInput
from fedcore.rpc.guard import Guard
from fedcore.rpc.options import SERVER_OPTIONS
from fedcore.security.identity import Identity
from fedcore.settings.training import MAX_SITES

Context = grpc.ServicerContext


def start_server(
    address: str, identity: Identity, register: Callable[[grpc.Server], None], options: Any = ()
) -> grpc.Server:
    # Each waiting site holds a thread. The pool starts them only as they are needed.
    threads = ThreadPoolExecutor(2 * MAX_SITES)
    server = grpc.server(threads, interceptors=[Guard()], options=[*SERVER_OPTIONS, *options])
    register(server)
    checks = health.HealthServicer()
    checks.set("", health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    credentials = grpc.ssl_server_credentials(
        [(identity.key, identity.certificate)], identity.authority, require_client_auth=True
    )
    try:
        server.add_secure_port(address, credentials)
    except RuntimeError:
        raise InvalidInput(
            f"Cannot listen on {address}: the port is taken, or the address is not this machine's."
            " In a container, set network.listen to 0.0.0.0."
        ) from None
    server.start()
    return server
