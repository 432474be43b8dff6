"""fedmerit run and up: a federation, or its centre, on this machine."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fedcore.folder import RunFolder
    from fedcore.reports import Report, Update
    from fedmerit.mesh import Mesh

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The federation's folder.")]
File = Annotated[Path, typer.Argument(help="A federation.toml with its sites listed.")]
Out = Annotated[
    Path, typer.Option(metavar="DIR", help="The run's folder. An unfinished run in it is resumed.")
]


def run(file: File, out: Out) -> None:
    """Run a federation as real processes over gRPC, then exit."""
    from fedcore.settings.file import load_settings
    from fedmerit.mesh import running_mesh
    from fedmerit.preparation import prepared, require_sites

    settings = require_sites(load_settings(file))
    with prepared(settings, out) as folder, running_mesh(folder) as mesh:
        report = follow(mesh, folder)
    conclude(report, out)


def up(path: Folder) -> None:
    """Start the three central services, and follow the run. An unfinished one is resumed."""
    from fedcore.errors import InvalidInput
    from fedcore.folder import RunFolder
    from fedcore.settings.file import load_settings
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
        conclude(follow(mesh, folder), path)
        keep_answering(mesh, folder, path, f"fedmerit down {shlex.quote(str(path))}")


def follow(mesh: "Mesh", folder: "RunFolder") -> "Report":
    """Show the dashboard's link once the coordinator has one, and then the run's progress."""
    from coordinator.dashboard.link import saved_link
    from fedmerit.display import live_progress

    known = None
    with live_progress() as show:

        def on_update(update: "Update") -> None:
            nonlocal known
            # A coordinator that was restarted may have had to take another port.
            if (link := saved_link(folder)) and link != known:
                print(f"Dashboard: {link.url}", flush=True)
                known = link
            show(update)

        return mesh.follow(on_update)


def keep_answering(mesh: "Mesh", folder: "RunFolder", out: Path, stop: str) -> None:
    from coordinator.dashboard.link import saved_link
    from fedcore.identity import SERVICES

    network = folder.settings().network
    print(f"\nThe services are answering, over mutual TLS, until Ctrl-C or `{stop}`:")
    for service in SERVICES:
        print(f"  {service:<13}{network.address(service)}")
    print(f"Client certificate: {out / 'tls' / 'operator'}", flush=True)
    if link := saved_link(folder):
        print(f"Dashboard: {link.url}", flush=True)
    with suppress(KeyboardInterrupt):
        mesh.stay()


def conclude(report: "Report", out: Path) -> None:
    from fedmerit.display import show_report

    show_report(report)
    print(f"Model: {out / 'model.safetensors'}\nReport: {out / 'report.json'}")
    print(f"For the members: fedmerit report {shlex.quote(str(out))}", flush=True)
