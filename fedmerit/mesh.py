"""The four services as real processes on this machine."""

import queue
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from fedcore.authority import Authority
from fedcore.background import in_background
from fedcore.cores import centre_threads, threads_each
from fedcore.errors import FedmeritError, InvalidInput
from fedcore.folder import RunFolder
from fedcore.identity import SERVICES, Identity, Role
from fedcore.reports import Report, Update
from fedcore.rpc.client import connect
from fedcore.rpc.messages import from_message
from fedcore.rpc.statuses import remote_errors
from fedcore.settings.network import NetworkSettings
from fedcore.stubs import operator_pb2, operator_pb2_grpc
from fedmerit.preparation import save_settings
from fedmerit.processes import Processes


class Mesh:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._events: queue.SimpleQueue[Update | BaseException] = queue.SimpleQueue()
        self.processes = Processes(folder.logs, self._events.put)

    def follow(self, on_update: Callable[[Update], None]) -> Report:
        """Until the run is over, or a process fails."""
        address = self._folder.settings().network.address("coordinator")
        with connect(
            address, "coordinator", Identity.load(self._folder.tls / "operator")
        ) as channel:
            stub = operator_pb2_grpc.OperatorServiceStub(channel)
            in_background(lambda: self._watch(stub))
            while True:
                on_update(update := self._next())
                if update.status.phase == "failed":
                    raise FedmeritError(update.status.error)
                if update.status.phase == "finished":
                    return Report.model_validate_json(self._folder.report_file.read_bytes())

    def stay(self) -> None:
        """Until interrupted, or a service fails."""
        while True:
            self._next()

    def _next(self) -> Update:
        event = self._events.get()
        if isinstance(event, BaseException):
            raise event
        return event

    def _watch(self, stub: operator_pb2_grpc.OperatorServiceStub) -> None:
        """The stream breaks only when the coordinator dies, which its process reports."""
        with remote_errors():
            for message in stub.WatchStatus(operator_pb2.WatchStatusRequest(), wait_for_ready=True):
                self._events.put(from_message(message, Update))


@contextmanager
def running_mesh(folder: RunFolder) -> Iterator[Mesh]:
    """The three central services, and a participant for each listed site."""
    settings = folder.settings()
    save_settings(
        folder, settings.model_copy(update={"network": _with_free_ports(settings.network)})
    )
    _issue_identities(folder, [site.name for site in settings.sites])
    mesh, root = Mesh(folder), str(folder.root)
    try:
        for service in SERVICES:
            mesh.processes.start(service, ["serve", service, root], centre_threads())
        for site in settings.sites:
            arguments = ["listed-site", root, "--", site.name]
            mesh.processes.start(f"site-{site.name}", arguments, threads_each(len(settings.sites)))
        yield mesh
    finally:
        mesh.processes.stop()


def _with_free_ports(network: NetworkSettings) -> NetworkSettings:
    """A taken port is reported now, once, and not by a service half a minute later."""
    ports = {}
    with ExitStack() as held:
        for service in SERVICES:
            key = f"{service}_port"
            host, port = network.host_of(service), getattr(network, key) or 0
            try:
                listener = held.enter_context(socket.create_server((host, port)))
            except OSError as error:
                raise InvalidInput(
                    f"The {service} service cannot listen on {host}, port {port}: "
                    f"{(error.strerror or '').partition(' (')[0].lower()}. "
                    f"Stop what uses it, or change network.{key}."
                ) from None
            ports[key] = listener.getsockname()[1]
    return network.model_copy(update=ports)


def _issue_identities(folder: RunFolder, sites: list[str]) -> None:
    authority = Authority(folder.tls)
    roles: list[Role] = [*SERVICES, "operator"]
    wanted = [(role, role, folder.tls / role) for role in roles]
    for role, name, place in [
        *wanted,
        *(("site", site, folder.tls / "sites" / site) for site in sites),
    ]:
        if not (place / "tls.key").exists():
            authority.issue(role, name).save(place)
