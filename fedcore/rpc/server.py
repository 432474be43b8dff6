"""A gRPC server with mutual TLS, roles, health checks and typed errors."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from fedcore.certificates import Caller, caller_of
from fedcore.errors import FedmeritError, InvalidInput, Refused
from fedcore.identity import Identity
from fedcore.logs import fields
from fedcore.rpc.access import ACCESS
from fedcore.rpc.metrics import CALLS, SECONDS
from fedcore.rpc.statuses import code_of
from fedcore.settings import MAX_SITES

logger = logging.getLogger("fedmerit.rpc")

Context = grpc.ServicerContext
OPTIONS = [
    # By default a second server would silently share the port.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
]


def caller(context: Context) -> Caller:
    (certificate,) = context.auth_context()["x509_pem_cert"]
    return caller_of(certificate)


def start_server(
    address: str, identity: Identity, register: Callable[[grpc.Server], None], options: Any = ()
) -> grpc.Server:
    # Each waiting site holds a thread. The pool starts them only as they are needed.
    threads = ThreadPoolExecutor(2 * MAX_SITES)
    server = grpc.server(threads, interceptors=[_Guard()], options=[*OPTIONS, *options])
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
        ) from None
    server.start()
    return server


class _Guard(grpc.ServerInterceptor):
    def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        handler, method = continuation(handler_call_details), handler_call_details.method
        if handler is None:
            return handler
        sides = (handler.request_streaming, handler.response_streaming)
        shape = "_".join("stream" if streaming else "unary" for streaming in sides)
        behaviour = getattr(handler, shape)

        def answer(request: Any, context: Context) -> Any:
            with _guarded(method, context):
                return behaviour(request, context)

        def stream(request: Any, context: Context) -> Iterator[Any]:
            with _guarded(method, context):
                yield from behaviour(request, context)

        return getattr(grpc, f"{shape}_rpc_method_handler")(
            stream if handler.response_streaming else answer,
            handler.request_deserializer,
            handler.response_serializer,
        )


@contextmanager
def _guarded(method: str, context: Context) -> Iterator[None]:
    name, who, code = method.rpartition(".")[2], caller(context), grpc.StatusCode.OK
    try:
        with SECONDS.labels(name).time():
            if who.role not in ACCESS.get(name, ()):
                raise Refused(f"The role {who.role!r} may not call {name}.")
            # TLS looks at the date only when a connection is made.
            if who.has_expired:
                raise Refused("This certificate has expired. Ask the operator for a new invite.")
            yield
    except FedmeritError as error:
        if isinstance(error, Refused):
            details = fields("call_refused", method=name, role=who.role, caller=who.name)
            logger.warning("Refused %s to %s: %s", name, who.name, error, extra=details)
        context.abort(code := code_of(error), str(error))
    except grpc.RpcError:
        context.abort(code := grpc.StatusCode.CANCELLED, "The caller went away.")
    except Exception:
        # The text of a bug can hold paths or data, so it stays in this service's log.
        logger.exception("%s failed", name, extra=fields("call_failed", method=name))
        code = grpc.StatusCode.INTERNAL
        context.abort(code, f"{name} failed. The service's log has the cause.")
    finally:
        CALLS.labels(name, code.name).inc()
