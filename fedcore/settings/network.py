"""The [network] section."""

from fedcore.record import Record
from fedcore.settings.values import Port


class NetworkSettings(Record):
    host: str = "127.0.0.1"
    coordinator_port: Port | None = None
    contribution_port: Port | None = None
    gan_port: Port | None = None

    def host_of(self, service: str) -> str:
        """Only the coordinator is for other machines to reach."""
        return self.host if service == "coordinator" else "127.0.0.1"

    def address(self, service: str) -> str:
        return f"{self.host_of(service)}:{getattr(self, f'{service}_port')}"
