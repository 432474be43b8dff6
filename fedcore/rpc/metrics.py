"""Prometheus metrics that every service has."""

from prometheus_client import Counter, Histogram, start_http_server

from fedcore.errors import InvalidInput
from fedcore.security.identity import SERVICES, Service
from fedcore.settings.network import NetworkSettings

# The labels are fixed names, never a caller's text.
CALLS = Counter("fedmerit_rpc_calls", "Calls that have ended.", ["method", "code"])
SECONDS = Histogram(
    "fedmerit_rpc_seconds",
    "How long calls took.",
    ["method"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 30, 120, 600),
)


def serve_metrics(network: NetworkSettings, service: Service) -> None:
    if not network.metrics_port:
        return
    host, port = network.metrics_host, network.metrics_port + SERVICES.index(service)
    try:
        start_http_server(port, host)
    except OSError as error:
        raise InvalidInput(
            f"Cannot serve metrics on {host}, port {port}: {error.strerror}. "
            "Change network.metrics_host or network.metrics_port."
        ) from None
