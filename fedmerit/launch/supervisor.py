"""Local processes that are started again when they die, and never outlive their launcher."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from fedcore.errors import DiskFull, FedmeritError
from fedcore.system.background import in_background
from fedcore.system.cpu import process_environment
from fedcore.system.logs import fields
from fedmerit.cli.entry import ERROR_PREFIX, EXIT_ERROR, EXIT_REFUSED

logger = logging.getLogger("fedmerit")

# One that always dies at the same point, as for lack of memory, must not loop for ever.
MOST_DEATHS_IN_A_ROUND = 20
Child = subprocess.Popen[bytes]


class Supervisor:
    def __init__(self, logs: Path, on_failure: Callable[[BaseException], None]) -> None:
        self._logs, self._on_failure = logs, on_failure
        self._children: dict[str, Child] = {}
        self._deaths: Counter[str] = Counter()
        self._lock, self._stopping = threading.Lock(), False
        logs.mkdir(exist_ok=True)

    def start(
        self, name: str, arguments: list[str], threads: int, *, may_end: bool = False
    ) -> Future[None]:
        """Run `fedmerit ARGUMENTS`. It ends with its standard input, which our death closes.

        The future is done once the process has ended for good.
        """
        log = self._logs / f"{name}.log"

        def keep_running() -> None:
            try:
                while self._is_to_restart(name, self._children[name], log, may_end=may_end):
                    self._spawn(name, arguments, threads, log)
            except (FedmeritError, OSError) as error:
                self._on_failure(error)

        self._spawn(name, arguments, threads, log)
        return in_background(keep_running)

    def note_progress(self) -> None:
        self._deaths.clear()

    def stop(self) -> None:
        with self._lock:
            self._stopping = True
        for child in self._children.values():
            child.terminate()
        for child in self._children.values():
            with suppress(subprocess.TimeoutExpired):
                child.wait(timeout=5)
            child.kill()
            child.wait()

    def _spawn(self, name: str, arguments: list[str], threads: int, log: Path) -> None:
        with self._lock, log.open("ab") as output:
            if not self._stopping:
                self._children[name] = subprocess.Popen(
                    # -P: a user's own folder named `coordinator` must not be imported.
                    [sys.executable, "-P", "-m", "fedmerit.launch.child", *arguments],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    env=os.environ | process_environment(threads),
                    start_new_session=True,
                )

    def _is_to_restart(self, name: str, child: Child, log: Path, *, may_end: bool) -> bool:
        """An error that the process itself reports would only come again."""
        code = child.wait()
        assert child.stdin
        child.stdin.close()
        if self._stopping or (may_end and code in (0, EXIT_REFUSED)):
            return False
        self._deaths[name] += 1
        if code in (EXIT_ERROR, EXIT_REFUSED):
            raise FedmeritError(f"{name} stopped with status {code}. {_last_error(log)}")
        how = signal.strsignal(-code) if code < 0 else f"status {code}"
        if self._deaths[name] > MOST_DEATHS_IN_A_ROUND:
            raise FedmeritError(
                f"{name} died {self._deaths[name]} times in one round ({how}). It may lack "
                f"memory. See {log}, then repeat the command to resume."
            )
        logger.warning("%s died (%s). Starting it again", name, how, extra=fields("restarted"))
        return True


def _last_error(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 10_000))
        last = file.read().decode(errors="replace").rstrip().rpartition("\n")[2]
    if last.startswith(ERROR_PREFIX):
        return last.removeprefix(ERROR_PREFIX)
    return f"See {log}." if shutil.disk_usage(log.parent).free else str(DiskFull())
