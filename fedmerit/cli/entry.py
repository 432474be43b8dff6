"""What every way of starting fedmerit shares: signals, logs, and errors without tracebacks."""

import gc
import io
import os
import signal
import sys

import typer

from fedcore.errors import FedmeritError, Refused, disk_errors
from fedcore.system.cpu import keep_to_usable_cores
from fedcore.system.logs import configure_logs
from fedcore.system.open_files import raise_open_file_limit
from fedcore.system.progress import show_progress_with
from fedmerit.cli.interrupts import catch_interrupts
from fedmerit.cli.progress import show_progress

EXIT_ERROR, EXIT_REFUSED = 1, 3
ERROR_PREFIX = "Error: "
OWNER_CURE = ". Run the command as the folder's owner. In a container, name the owner with --user."


def enter(app: typer.Typer) -> None:
    _use_utf8()
    # numpy's own threads would only compete with torch's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    keep_to_usable_cores()
    raise_open_file_limit()
    # Importing torch makes a million objects, and collecting among them slows it by a fifth.
    gc.set_threshold(100_000)
    configure_logs("text")
    show_progress_with(show_progress)
    catch_interrupts()
    try:
        with disk_errors():
            app()
    except (FedmeritError, OSError) as error:
        cure = OWNER_CURE if isinstance(error, PermissionError) else ""
        print(f"{ERROR_PREFIX}{error}{cure}", file=sys.stderr)
        sys.exit(EXIT_REFUSED if isinstance(error, Refused) else EXIT_ERROR)
    finally:  # torch takes a while to unload, and an interrupt then would print a traceback
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)


def _use_utf8() -> None:
    """Site names become file names. Only a restart changes how Python encodes those."""
    if sys.getfilesystemencoding() == "ascii" and not hasattr(sys, "frozen"):
        arguments = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, os.environ | {"PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
