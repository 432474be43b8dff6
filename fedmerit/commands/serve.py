"""fedmerit serve: one service in this process."""

import importlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

PACKAGES = {
    "coordinator": "coordinator",
    "contribution": "contribution_service",
    "gan": "gan_service",
}


def serve(
    service: Annotated[Literal["coordinator", "contribution", "gan"], typer.Argument()],
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
) -> None:
    """Run one of the three central services."""
    from fedcore.folder import RunFolder, exclusive

    run = RunFolder(folder.resolve())
    address = run.settings().network.address(service)
    with exclusive(
        run.root / f"{service}.lock", f"A {service} service is already running in {folder}."
    ):
        server = importlib.import_module(f"{PACKAGES[service]}.service").start(run)
        logging.getLogger("fedmerit").info("The %s service is answering on %s", service, address)
        with suppress(KeyboardInterrupt):
            server.wait_for_termination()
        server.stop(None)


def listed_site(folder: Path, name: str) -> None:
    """The participant of a site that is listed in the settings."""
    from fedcore.folder import RunFolder
    from fedcore.identity import Identity
    from fedcore.rpc.client import connect
    from fedmerit.rehearsal.behaviours import rehearse
    from participant.client import take_part

    run = RunFolder(folder)
    settings = run.settings()
    identity = Identity.load(run.tls / "sites" / name)
    with connect(settings.network.address("coordinator"), "coordinator", identity) as channel:
        take_part(channel, lambda federation: rehearse(run, settings, name, federation))
