"""fedmerit demo: what `make up` does."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fedmerit.cli.following import concluding, follow, keep_answering
from fedmerit.cli.options import Device
from fedmerit.demo.federations import CREDITS, demo_settings
from fedmerit.launch.prepare import prepared
from fedmerit.launch.services import running_services


def demo(
    name: Annotated[Literal["fashion", "customers"], typer.Argument()] = "fashion",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: runs/NAME.")] = None,
    port: Annotated[
        int,
        typer.Option(
            min=1, max=65533, help="The coordinator's. The other two services take the next two."
        ),
    ] = 7450,
    device: Device = "auto",
) -> None:
    out = out or Path("runs", name)
    print(CREDITS[name], flush=True)
    with (
        concluding(out) as conclude,
        prepared(demo_settings(name, out, port), out) as folder,
        running_services(folder) as services,
    ):
        conclude(follow(services, folder))
        keep_answering(services, folder, out, "make down")
