"""The one file that a partner is sent."""

import json
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from fedcore.errors import Incompatible, InvalidInput
from fedcore.record import Record
from fedcore.security.certificates import Caller, caller_of, load_key
from fedcore.security.identity import Identity
from fedcore.settings.network import Address
from fedcore.system.files import write_durably

INVITE_FORMAT = 1
MAX_BYTES = 64 << 10


class Invite(Record):
    """Its certificate names the site, and may do nothing but enrol it."""

    format: int = INVITE_FORMAT
    address: Address
    authority: str
    certificate: str
    key: str

    @property
    def identity(self) -> Identity:
        return Identity(self.authority.encode(), self.certificate.encode(), self.key.encode())

    @property
    def holder(self) -> Caller:
        return caller_of(self.certificate.encode())

    def save(self, path: Path) -> None:
        write_durably(path, self.model_dump_json(indent=1).encode())

    @classmethod
    def load(cls, path: Path) -> "Invite":
        if not path.is_file():
            raise InvalidInput(f"There is no invite at {path}.")
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError("too large")
            document = json.loads(path.read_bytes())
            if document["format"] > INVITE_FORMAT:
                raise Incompatible(f"{path} is from a newer fedmerit. Upgrade fedmerit here.")
            invite = cls.model_validate(document)
            x509.load_pem_x509_certificate(invite.identity.authority)
            if load_key(invite.identity.key).public_key() != invite.holder.key:
                raise ValueError("another certificate's key")
        except (
            ValueError,
            LookupError,
            TypeError,
            RecursionError,
            UnsupportedAlgorithm,
            x509.InvalidVersion,
        ):
            raise InvalidInput(
                f"{path} is not an invite, or is damaged. Ask the operator to send it again."
            ) from None
        return invite
