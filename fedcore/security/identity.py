"""Who a process is. A certificate's subject holds its role and its name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedcore.errors import InvalidInput
from fedcore.system.files import write_durably

Service = Literal["coordinator", "contribution", "gan"]
Role = Literal["coordinator", "contribution", "gan", "operator", "site", "invite"]
SERVICES: tuple[Service, ...] = ("coordinator", "contribution", "gan")
CENTRE: tuple[Role, ...] = (*SERVICES, "operator")


@dataclass(frozen=True)
class Identity:
    """All three in PEM."""

    authority: bytes
    certificate: bytes
    key: bytes

    @classmethod
    def load(cls, folder: Path) -> "Identity":
        try:
            return cls(*(Path(folder, name).read_bytes() for name in _FILES))
        except FileNotFoundError as error:
            raise InvalidInput(f"The TLS file {error.filename} is missing.") from None

    def save(self, folder: Path) -> None:
        for name, content in zip(_FILES, (self.authority, self.certificate, self.key), strict=True):
            write_durably(folder / name, content)


_FILES = ("ca.crt", "tls.crt", "tls.key")


def server_name(service: Service) -> str:
    return f"{service}.fedmerit.internal"
