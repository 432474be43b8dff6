"""A site's connection to the coordinator, and the certificate that it rests on."""

import logging
import threading
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Self, TypeVar

import grpc

from fedcore.errors import InvalidInput, Refused
from fedcore.messages.tasks import Federation
from fedcore.rpc.client import connect, patiently
from fedcore.rpc.messages import from_message
from fedcore.rpc.protocol import PROTOCOL
from fedcore.security.certificates import Caller, caller_of, signing_request
from fedcore.security.identity import Identity
from fedcore.security.invite import Invite
from fedcore.settings.network import full_address, is_local, split_address
from fedcore.stubs import coordinator_pb2, coordinator_pb2_grpc, enrolment_pb2, enrolment_pb2_grpc
from fedcore.system.background import in_background
from fedcore.system.logs import fields
from participant.limits import check_federation
from participant.site_folder import SiteFolder

logger = logging.getLogger("fedmerit.participant")

Result = TypeVar("Result")
FIRST_BEAT_SECONDS = 0.5  # until the coordinator has named an interval


class Connection:
    """It speaks with the invite's certificate until the site has its own."""

    def __init__(self, folder: SiteFolder, address: str = "", proxy: str | None = None) -> None:
        self.folder, self.address = folder, _address(address, folder.invite.address)
        self._proxy = _usual_proxy(self.address) if proxy is None else proxy
        if self._proxy and not self._proxy.startswith("http://"):
            raise InvalidInput("The proxy must be given as http://[USER:PASSWORD@]HOST:PORT.")
        folder.require_own()
        self._channel: grpc.Channel | None = None
        self._use(folder.identity() or folder.invite.identity)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        assert self._channel
        self._channel.close()

    @property
    def is_enrolled(self) -> bool:
        return self.holder.role == "site"

    def call(self, call: Callable[[], Result]) -> Result:
        """Repeat `call` until the coordinator answers."""
        peer = f"the coordinator at {self.address}{' through the proxy' if self._proxy else ''}"

        def attempt() -> Result:
            # The coordinator would just drop the connection, which looks like its absence.
            _check_date(self.holder)
            return call()

        result = patiently(attempt, peer, lambda: self.folder.connected.unlink(missing_ok=True))
        if self.is_enrolled:
            self.folder.connected.touch()
        return result

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        """Meanwhile the coordinator hears of the site, however long it reads data or trains."""
        stopped = threading.Event()

        def beat() -> None:
            pause = FIRST_BEAT_SECONDS
            while True:
                # ValueError: the channel was closed, for a renewed certificate.
                with suppress(grpc.RpcError, ValueError):
                    request = coordinator_pb2.HeartbeatRequest()
                    pause = max(self.stub.Heartbeat(request, timeout=30).seconds, 0.1)
                if stopped.wait(pause):
                    return

        in_background(beat)
        try:
            yield
        finally:
            stopped.set()

    def federation(self) -> Federation:
        if self.is_enrolled:
            request = coordinator_pb2.GetFederationRequest(protocol=PROTOCOL)
            answer = self.call(lambda: self.stub.GetFederation(request))
        else:
            check = enrolment_pb2.CheckInviteRequest(protocol=PROTOCOL)
            answer = self.call(lambda: self._enrolment.CheckInvite(check)).federation
        return check_federation(from_message(answer, Federation))

    def feature_map(self) -> bytes:
        request = coordinator_pb2.GetFeatureMapRequest()
        return bytes(self.call(lambda: self.stub.GetFeatureMap(request)).feature_map)

    def certify(self) -> None:
        """Enrol, or renew the certificate, if either is needed."""
        if not self.is_enrolled:
            _check_date(self.holder)
            request = enrolment_pb2.EnrolRequest(
                protocol=PROTOCOL, signing_request=signing_request(self.folder.key())
            )
            self._use(
                self.folder.keep(self.call(lambda: self._enrolment.Enrol(request)).certificate)
            )
        elif self.holder.is_due:
            answer = self.call(lambda: self._enrolment.Renew(enrolment_pb2.RenewRequest()))
            self._use(self.folder.keep(answer.certificate))
            logger.info("Renewed the certificate", extra=fields("renewed"))

    def _use(self, identity: Identity) -> None:
        if self._channel:
            self._channel.close()
        self.holder = caller_of(identity.certificate)
        self._channel = connect(self.address, "coordinator", identity, proxy=self._proxy)
        self.stub = coordinator_pb2_grpc.CoordinatorServiceStub(self._channel)
        self._enrolment = enrolment_pb2_grpc.EnrolmentServiceStub(self._channel)


def open_connection(
    invite: Path, state: Path | None = None, address: str = "", proxy: str | None = None
) -> Connection:
    folder = SiteFolder(state or invite.with_suffix(".site"), Invite.load(invite))
    return Connection(folder, address, proxy)


def _check_date(holder: Caller) -> None:
    if holder.has_expired:
        what = "The site's certificate" if holder.role == "site" else "This invite"
        when = datetime.fromtimestamp(holder.expires, UTC)
        raise Refused(
            f"{what} expired on {when:%Y-%m-%d at %H:%M} UTC. Ask the operator for a new invite."
        )


def _address(given: str, invited: str) -> str:
    try:
        return full_address(given or invited, split_address(full_address(invited))[1] or 0)
    except ValueError as error:
        raise InvalidInput(f"The address is {given!r}, but {error}.") from None


def _usual_proxy(address: str) -> str:
    """gRPC itself ignores HTTPS_PROXY in capitals, and would send loopback to the proxy."""
    if is_local(address) or urllib.request.proxy_bypass(split_address(address)[0]):
        return ""
    proxies = urllib.request.getproxies()
    proxy = proxies.get("https") or proxies.get("http") or ""
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
