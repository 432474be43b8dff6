"""fedmerit serve, pack and health: one service, on a machine of its own."""

import importlib
import logging
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedcore.errors import Unreachable
from fedcore.security.identity import Service
from fedcore.system.cpu import share_one_heap
from fedcore.system.locks import exclusive
from fedcore.system.logs import LogFormat, configure_logs, fields
from fedcore.system.run_folder import RunFolder
from fedmerit.cli.options import Folder, current

PACKAGES = {
    "coordinator": "coordinator",
    "contribution": "contribution_service",
    "gan": "gan_service",
}


def serve(
    service: Annotated[Service, typer.Argument()], path: Folder, log_format: LogFormat = "json"
) -> None:
    """Run one of the three central services."""
    from fedcore.rpc.metrics import serve_metrics
    from fedcore.security.identity import Identity

    configure_logs(log_format)
    if service == "coordinator":
        share_one_heap()
    folder = current(path)
    network = folder.settings().network
    Identity.load(
        folder.tls / service
    )  # a folder for another service is refused before torch loads
    with ExitStack() as held:
        refusal = f"A {service} service is already running in {path}."
        held.enter_context(exclusive(folder.lock_of(service), refusal))
        if service == "coordinator":  # an operator's command may be writing to the store
            held.enter_context(exclusive(folder.lock_of("store"), None))
        serve_metrics(network, service)
        server = importlib.import_module(f"{PACKAGES[service]}.service").start(folder)
        address = network.bound(service)
        details = fields("serving", service=service, address=address)
        logging.getLogger("fedmerit").info(
            "The %s service is answering on %s", service, address, extra=details
        )
        if service == "coordinator":
            _show_dashboard(folder)
        with suppress(KeyboardInterrupt):
            server.wait_for_termination()
        server.stop(None)


def _show_dashboard(folder: RunFolder) -> None:
    """The link holds a token. Output that is no terminal is probably kept as a log."""
    from coordinator.dashboard.link import link_file, saved_link

    if sys.stdout.isatty() and (link := saved_link(folder)):
        print(f"Dashboard: {link.url}", flush=True)
    else:
        file = link_file(folder)
        details = fields("dashboard", file=file)
        logging.getLogger("fedmerit").info("The dashboard's link is in %s", file, extra=details)


def pack(
    part: Annotated[Literal["coordinator", "contribution", "gan", "operator"], typer.Argument()],
    path: Folder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Make a folder with only what one service, or the operator's commands, need."""
    from fedmerit.launch.packing import pack_folder

    pack_folder(current(path), part, out)
    command = "status" if part == "operator" else f"serve {part}"
    print(f"Copy {out} to its machine, and run there: fedmerit {command} {out.resolve().name}")
    if part == "coordinator":
        print(f"From now on, invite and manage sites with that folder, not with {path}.")


def health(service: Annotated[Service, typer.Argument()], path: Folder) -> None:
    """Exit 0 if a service answers its gRPC health check."""
    from fedcore.rpc.client import check_health
    from fedmerit.launch.operator_client import central_channel

    folder = RunFolder(path)
    address = folder.settings().network.address(service)
    with central_channel(folder, service, address, service) as channel:
        try:
            check_health(channel)
        except Unreachable:
            raise Unreachable(f"The {service} service does not answer on {address}.") from None
    print(f"The {service} service is answering on {address}.")
