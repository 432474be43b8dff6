"""A federation's own certificate authority."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedcore.folder import write_durably
from fedcore.identity import SERVICES, Identity, Role, server_name

LIFETIME = timedelta(days=3650)
CLOCK_SKEW = timedelta(days=1)


class Authority:
    def __init__(self, folder: Path) -> None:
        """Open the authority in `folder`, making one if there is none."""
        path = folder / "authority.pem"
        if not path.exists():
            key = ec.generate_private_key(ec.SECP256R1())
            name = _subject("authority", "fedmerit")
            certificate = (
                _draft(name, name, key.public_key())
                .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
                .sign(key, hashes.SHA256())
            )
            write_durably(path, _pem(certificate) + _key_pem(key))
        self._certificate = x509.load_pem_x509_certificate(path.read_bytes())
        private = serialization.load_pem_private_key(path.read_bytes(), None)
        assert isinstance(private, ec.EllipticCurvePrivateKey)
        self._key = private

    def issue(self, role: Role, name: str) -> Identity:
        key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(_subject(role, name), self._certificate.subject, key.public_key())
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if role in SERVICES:
            uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
            hosts = [
                x509.DNSName(server_name(role)),
                x509.DNSName("localhost"),
                x509.IPAddress(ipaddress.ip_address("127.0.0.1")),
            ]
            draft = draft.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        draft = draft.add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        certificate = draft.sign(self._key, hashes.SHA256())
        return Identity(_pem(self._certificate), _pem(certificate), _key_pem(key))


def _subject(role: str, name: str) -> x509.Name:
    unit = x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, role)
    return x509.Name([unit, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer, subject, key, x509.random_serial_number(), now - CLOCK_SKEW, now + LIFETIME
    )


def _pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def _key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
