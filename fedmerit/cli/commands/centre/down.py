"""fedmerit down: stops what is running in a folder."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from fedcore.errors import InvalidInput
from fedcore.security.identity import SERVICES
from fedcore.system.locks import exclusive, holder_of
from fedcore.system.run_folder import RunFolder


def down(folders: Annotated[list[Path], typer.Argument(metavar="DIR...")]) -> None:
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
