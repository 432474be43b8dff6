"""fedmerit run and fedmerit simulate: a whole federation on this machine."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fedcore.reports import Report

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


def simulate(file: File, out: Out) -> None:
    """Run the same federation on a pool of workers, with no process for each site."""
    from fedcore.settings.file import load_settings
    from fedmerit.display import live_progress
    from fedmerit.preparation import prepared, require_sites

    with prepared(require_sites(load_settings(file)), out) as folder, live_progress() as show:
        from fedmerit import simulation

        report = simulation.simulate(folder, show)
    conclude(report, out)


def conclude(report: "Report", out: Path) -> None:
    from fedmerit.display import show_report

    show_report(report)
    print(f"Model: {out / 'model.safetensors'}\nReport: {out / 'report.json'}", flush=True)
