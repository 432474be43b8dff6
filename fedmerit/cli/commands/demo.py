"""fedmerit demo and fedmerit down: what `make up` and `make down` do."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedcore.errors import InvalidInput
from fedmerit.cli.following import concluding, follow, keep_answering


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
    from fedmerit.demo.federations import CREDITS, demo_settings
    from fedmerit.launch.prepare import prepared
    from fedmerit.launch.services import running_services

    out = out or Path("runs", name)
    print(CREDITS[name], flush=True)
    with (
        concluding(out) as conclude,
        prepared(demo_settings(name, out, port), out) as folder,
        running_services(folder) as mesh,
    ):
        conclude(follow(mesh, folder))
        keep_answering(mesh, folder, out, "make down")


def down(folders: Annotated[list[Path], typer.Argument(metavar="DIR...")]) -> None:
    """Stop whatever is running in these folders. The runs can be resumed."""
    from fedcore.security.identity import SERVICES
    from fedcore.system.locks import exclusive, holder_of
    from fedcore.system.run_folder import RunFolder

    for path in folders:
        folder, stopped = RunFolder(path), False
        if not (folder.lock.exists() or folder.settings_file.exists()):
            raise InvalidInput(f"{path} holds no federation.")
        # A launcher stops its own services. Those that are left were started by `serve`.
        for lock in (folder.lock, *map(folder.lock_of, SERVICES)):
            if process := holder_of(lock):
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGTERM)
                with exclusive(lock, None):
                    stopped = True
        print(f"Stopped {path}." if stopped else f"Nothing is running in {path}.")
