"""The operator's calls. One servicer answers them, whether or not the coordinator is running."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import grpc

from fedcore.errors import InvalidInput, Unreachable
from fedcore.rpc.client import check_health, connect
from fedcore.rpc.fields import record_fields
from fedcore.rpc.statuses import remote_errors
from fedcore.security.identity import Identity, Role, Service
from fedcore.stubs import operator_pb2, operator_pb2_grpc
from fedcore.system.locks import exclusive
from fedcore.system.run_folder import RunFolder

# A coordinator that holds the store is listening within this time.
STARTING_SECONDS = 10
CALL_SECONDS = 60


class Console:
    def __init__(self, answerer: Any, *, is_running: bool) -> None:
        self._answerer, self.is_running = answerer, is_running

    def call(self, method: str, **values: object) -> dict[str, Any]:
        """A call of OperatorService, with plain values in and out."""
        request = getattr(operator_pb2, f"{method}Request")(**values)
        behaviour = getattr(self._answerer, method)
        if not self.is_running:
            return record_fields(behaviour(request, None))
        with remote_errors():
            return record_fields(behaviour(request, timeout=CALL_SECONDS))


@contextmanager
def console(folder: RunFolder) -> Iterator[Console]:
    if folder.is_simulation:
        raise InvalidInput(f"{folder.root} is a simulation's folder, which has no coordinator.")
    address, deadline = folder.address(), time.monotonic() + STARTING_SECONDS
    with ExitStack() as held:
        while not _take_store(folder, held):
            channel = held.enter_context(central_channel(folder, "coordinator", address))
            try:
                check_health(channel)
            except Unreachable:
                if time.monotonic() > deadline:
                    raise Unreachable(f"The coordinator does not answer at {address}.") from None
                time.sleep(0.2)
                continue
            yield Console(operator_pb2_grpc.OperatorServiceStub(channel), is_running=True)
            return
        from coordinator.service import at_rest

        logging.getLogger("fedmerit.roster").setLevel(logging.WARNING)  # the command reports
        yield Console(held.enter_context(at_rest(folder)), is_running=False)


def central_channel(
    folder: RunFolder, service: Service, address: str, role: Role = "operator"
) -> grpc.Channel:
    return connect(address, service, Identity.load(folder.tls / role))


def _take_store(folder: RunFolder, held: ExitStack) -> bool:
    """The run store has one writer: the coordinator, or else a command."""
    if not folder.authority.exists():  # the coordinator's folder is elsewhere
        return False
    try:
        held.enter_context(exclusive(folder.lock_of("store"), "taken"))
    except InvalidInput:
        return False
    return True
