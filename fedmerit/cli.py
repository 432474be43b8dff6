"""The `fedmerit` command."""

import logging
import os
import signal
import sys
from types import FrameType

import typer

from fedcore.errors import FedmeritError
from fedmerit.commands import check, demo, predict, run, serve
from fedmerit.processes import ERROR_PREFIX, exit_code

app = typer.Typer(
    help="Federated learning that tells a consortium what each member's data is worth.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    run.simulate,
    demo.demo,
    demo.down,
    serve.serve,
    check.check,
    predict.predict,
):
    app.command()(command)
app.command(hidden=True)(serve.listed_site)


def main() -> None:
    # numpy's own threads would only compete with torch's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fedmerit").setLevel(logging.INFO)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    try:
        app()
    except (FedmeritError, OSError) as error:
        print(f"{ERROR_PREFIX}{error}", file=sys.stderr)
        sys.exit(exit_code(error))


def _interrupt(number: int, frame: FrameType | None) -> None:
    """End as Ctrl-C does, tidying up on the way out."""
    raise KeyboardInterrupt
