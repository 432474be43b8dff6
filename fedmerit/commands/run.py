"""fedmerit run and up: a federation, or its centre, on this machine."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fedcore.folder import RunFolder
    from fedcore.reports import Report
    from fedmerit.mesh import Mesh

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The federation's folder.")]
File = Annotated[Path, typer.Argument(help="A federation.toml with its sites listed.")]
Out = Annotated[
    Path, typer.Option(metavar="DIR", help="The run's folder. An unfinished run in it is resumed.")
]


def run(file: File, out: Out) -> None:
    """Run a federation as real processes over gRPC, then exit."""
    from fedcore.settings.file import load_settings
    from fedmerit.display import live_progress
    from fedmerit.mesh import running_mesh
    from fedmerit.preparation import prepared, require_sites

    settings = require_sites(load_settings(file))
    with prepared(settings, out) as folder, running_mesh(folder) as mesh, live_progress() as show:
        report = mesh.follow(show)
    conclude(report, out)


def up(path: Folder) -> None:
    """Start the three central services, and follow the run. An unfinished one is resumed."""
    from fedcore.errors import InvalidInput
    from fedcore.folder import RunFolder
    from fedcore.settings.file import load_settings
    from fedmerit.display import live_progress
    from fedmerit.mesh import running_mesh
    from fedmerit.preparation import prepared

    if not (file := RunFolder(path).federation_file).is_file():
        raise InvalidInput(f"{path} has no {file.name}. `fedmerit init` makes one.")
    with prepared(load_settings(file), path) as folder, running_mesh(folder) as mesh:
        network = folder.settings().network
        print(
            f"The coordinator listens on {network.bound('coordinator')}, and partners dial "
            f"{network.public_address}. Logs: {path / 'logs'}",
            flush=True,
        )
        with live_progress() as show:
            report = mesh.follow(show)
        conclude(report, path)
        keep_answering(mesh, folder, path, f"fedmerit down {shlex.quote(str(path))}")


def keep_answering(mesh: "Mesh", folder: "RunFolder", out: Path, stop: str) -> None:
    from fedcore.identity import SERVICES

    network = folder.settings().network
    print(f"\nThe services are answering, over mutual TLS, until Ctrl-C or `{stop}`:")
    for service in SERVICES:
        print(f"  {service:<13}{network.address(service)}")
    print(f"Client certificate: {out / 'tls' / 'operator'}", flush=True)
    with suppress(KeyboardInterrupt):
        mesh.stay()


def conclude(report: "Report", out: Path) -> None:
    from fedmerit.display import show_report

    show_report(report)
    print(f"Model: {out / 'model.safetensors'}\nReport: {out / 'report.json'}", flush=True)
