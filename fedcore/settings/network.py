"""The [network] section."""

import ipaddress
import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from fedcore.record import Record
from fedcore.security.identity import SERVICES, Service
from fedcore.settings.values import Port

LOOPBACK = "127.0.0.1"
FIRST_PORT = 7450
_EVERY_INTERFACE = {"0.0.0.0": LOOPBACK, "::": "::1"}
# gRPC would read these as the scheme of a target that is not a host.
_SCHEMES = ("unix", "unix-abstract", "vsock", "xds", "dns", "ipv4", "ipv6")


def check_host(host: str) -> str:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}", host) or host in _SCHEMES:
            raise ValueError("it should be a host name or an IP address") from None
    return host


def split_address(address: str) -> tuple[str, int | None]:
    """HOST, HOST:PORT or [IPV6]:PORT."""
    parts = re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", address)
    host, port = (parts[1], int(parts[2])) if parts else (address, None)
    if port is not None and not 1 <= port <= 65535:
        raise ValueError("its port should be from 1 to 65535")
    return check_host(host.removeprefix("[").removesuffix("]")), port


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def full_address(address: str, default_port: int = FIRST_PORT) -> str:
    host, port = split_address(address)
    return join_address(host, port or default_port)


def is_local(address: str) -> bool:
    """Whether it means the machine that it is used on."""
    host = split_address(address)[0]
    try:
        return host in _EVERY_INTERFACE or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _dialled(host: str, port: int) -> str:
    return join_address(_EVERY_INTERFACE.get(host, host), port)


def _check_address(address: str) -> str:
    split_address(address)
    return address


Host = Annotated[str, AfterValidator(check_host)]
Address = Annotated[str, AfterValidator(_check_address)]


class NetworkSettings(Record):
    host: Host = LOOPBACK
    advertise: Address | None = None
    contribution_host: Host = LOOPBACK
    gan_host: Host = LOOPBACK
    listen: Host | None = None
    coordinator_port: Port | None = None
    contribution_port: Port | None = None
    gan_port: Port | None = None
    dashboard_host: Host = LOOPBACK
    dashboard_port: Port | None = None
    metrics_host: Host = LOOPBACK
    metrics_port: Annotated[int, Field(ge=1, le=65533)] | None = None
    certificate_days: Annotated[float, Field(gt=0, le=3650)] = 90

    def host_of(self, service: Service) -> str:
        return self.host if service == "coordinator" else str(getattr(self, f"{service}_host"))

    def port_of(self, service: Service) -> int:
        return getattr(self, f"{service}_port") or FIRST_PORT + SERVICES.index(service)

    def bound_host(self, service: Service) -> str:
        """In a container, the address that others dial is not one of the service's own."""
        return self.listen or self.host_of(service)

    def bound(self, service: Service) -> str:
        return join_address(self.bound_host(service), self.port_of(service))

    def address(self, service: Service) -> str:
        """Where the centre's other processes reach it."""
        return _dialled(self.host_of(service), self.port_of(service))

    def local_address(self, service: Service) -> str:
        """Where a process on its own machine, or in its own container, reaches it."""
        return _dialled(self.bound_host(service), self.port_of(service))

    @property
    def public_address(self) -> str:
        """Where partners reach the coordinator."""
        address = self.advertise or self.address("coordinator")
        return full_address(address, self.port_of("coordinator"))

    @model_validator(mode="after")
    def _check_advertised(self) -> Self:
        if self.advertise and split_address(self.advertise)[0] in _EVERY_INTERFACE:
            raise ValueError("advertise should be an address that partners can dial")
        return self
