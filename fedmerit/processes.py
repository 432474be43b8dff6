"""Local processes that never outlive their launcher."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from fedcore.background import in_background
from fedcore.cores import process_environment
from fedcore.errors import FedmeritError
from fedmerit.entry import ERROR_PREFIX, EXIT_REFUSED


class Processes:
    def __init__(self, logs: Path, on_failure: Callable[[FedmeritError], None]) -> None:
        self._logs, self._on_failure = logs, on_failure
        self._children: list[subprocess.Popen[bytes]] = []
        self._stopping = False
        logs.mkdir(exist_ok=True)

    def start(self, name: str, arguments: list[str], threads: int) -> None:
        """Run `fedmerit ARGUMENTS`. It ends with its standard input, which our death closes."""
        log = self._logs / f"{name}.log"
        with log.open("ab") as output:
            child = subprocess.Popen(
                # -P: a user's own folder named `coordinator` must not be imported.
                [sys.executable, "-P", "-m", "fedmerit.child", *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=os.environ | process_environment(threads),
                start_new_session=True,
            )
        self._children.append(child)
        in_background(lambda: self._watch(name, child, log))

    def stop(self) -> None:
        self._stopping = True
        for child in self._children:
            child.terminate()
        for child in self._children:
            try:
                child.communicate(timeout=5)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()

    def _watch(self, name: str, child: subprocess.Popen[bytes], log: Path) -> None:
        code = child.wait()
        if self._stopping or code in (0, EXIT_REFUSED):
            return
        last = log.read_text(errors="replace").rstrip().rpartition("\n")[2]
        cause = last.removeprefix(ERROR_PREFIX) if last.startswith(ERROR_PREFIX) else f"See {log}."
        self._on_failure(FedmeritError(f"{name} stopped with status {code}. {cause}"))
