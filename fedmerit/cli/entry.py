"""What every way of starting fedmerit shares: signals, logs, and errors without tracebacks."""

import gc
import os
import signal
import sys
from types import FrameType

import typer

from fedcore.errors import FedmeritError, Refused, disk_errors
from fedcore.system.logs import configure_logs
from fedcore.system.progress import show_progress_with
from fedmerit.cli.progress import show_progress

EXIT_ERROR, EXIT_REFUSED = 1, 3
ERROR_PREFIX = "Error: "


def enter(app: typer.Typer) -> None:
    # numpy's own threads would only compete with torch's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Importing torch makes a million objects, and collecting among them slows it by a fifth.
    gc.set_threshold(100_000)
    configure_logs("text")
    show_progress_with(show_progress)
    # A script's background job starts with SIGINT ignored, and could then not be stopped with it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        signal.signal(signal.SIGHUP, _interrupt)
    try:
        with disk_errors():
            app()
    except (FedmeritError, OSError) as error:
        print(f"{ERROR_PREFIX}{error}", file=sys.stderr)
        sys.exit(EXIT_REFUSED if isinstance(error, Refused) else EXIT_ERROR)
    finally:  # torch takes a while to unload, and an interrupt then would print a traceback
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """End as Ctrl-C does, tidying up on the way out."""
    raise KeyboardInterrupt
