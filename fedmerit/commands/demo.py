"""fedmerit demo and fedmerit down: what `make up` and `make down` do."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedcore.errors import InvalidInput
from fedmerit.commands.run import conclude


def demo(
    name: Annotated[Literal["fashion", "customers"], typer.Argument()] = "fashion",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: runs/NAME.")] = None,
    port: Annotated[
        int,
        typer.Option(
            min=1, max=65533, help="The coordinator's. The other two services take the next two."
        ),
    ] = 7450,
) -> None:
    """Run six sites, two of them cheats, and leave the services answering."""
    from fedcore.identity import SERVICES
    from fedmerit.demo.federations import CREDITS, demo_settings
    from fedmerit.display import live_progress
    from fedmerit.mesh import running_mesh
    from fedmerit.preparation import prepared

    out = out or Path("runs", name)
    print(CREDITS[name], flush=True)
    with prepared(demo_settings(name, out, port), out) as folder, running_mesh(folder) as mesh:
        with live_progress() as show:
            report = mesh.follow(show)
        conclude(report, out)
        network = folder.settings().network
        print("\nThe services are answering, over mutual TLS, until Ctrl-C or `make down`:")
        for service in SERVICES:
            print(f"  {service:<13}{network.address(service)}")
        print(f"Client certificate: {out / 'tls' / 'operator'}", flush=True)
        with suppress(KeyboardInterrupt):
            mesh.stay()


def down(folders: Annotated[list[Path], typer.Argument(metavar="DIR...")]) -> None:
    """Stop whatever is running in these folders. The runs can be resumed."""
    from fedcore.folder import RunFolder, exclusive

    for path in folders:
        lock = RunFolder(path).lock
        if not lock.exists():
            raise InvalidInput(f"{path} holds no federation.")
        try:
            with exclusive(lock, "It is running."):
                print(f"Nothing is running in {path}.")
        except InvalidInput:
            with suppress(ProcessLookupError):
                os.kill(int(lock.read_text()), signal.SIGTERM)
            with exclusive(lock, None):
                print(f"Stopped {path}.")
