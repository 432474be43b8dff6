"""fedmerit simulate: a federation on a pool of workers."""

from typing import Annotated

import typer

from fedmerit.commands.run import File, Out, conclude

Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Use this Dask cluster's workers, such as tcp://HOST:8786."
    ),
]


def simulate(file: File, out: Out, scheduler: Scheduler = None) -> None:
    """Run the same federation on a pool of workers, with no process for each site."""
    from fedcore.settings.file import load_settings
    from fedmerit.display import live_progress
    from fedmerit.preparation import prepared, require_sites

    with prepared(require_sites(load_settings(file)), out) as folder, live_progress() as show:
        from fedmerit import simulation

        report = simulation.simulate(folder, show, scheduler=scheduler)
    conclude(report, out)
