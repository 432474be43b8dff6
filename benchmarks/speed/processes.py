"""The processes of one run. None outlives it."""

import os
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from benchmarks.speed.isolation import NO_TELEMETRY, require_isolation
from benchmarks.speed.job import JOB_VARIABLE, Job
from benchmarks.speed.ports import POLL_SECONDS
from fedcore.system.cpu import centre_threads, process_environment, threads_each

CHECKOUT = Path(__file__).parents[2]
LONGEST_ROUND_SECONDS = 240
QUIET_LOGS = {"FLWR_LOG_LEVEL": "ERROR", "FL_LOG_LEVEL": "ERROR"}


class RunFailed(Exception):
    pass


def with_descendants(roots: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for root in roots:
        with suppress(psutil.NoSuchProcess):
            found += [root, *root.children(recursive=True)]
    return found


def server_environment(job: Job) -> dict[str, str]:
    return _computing_environment(job, centre_threads())


def site_environment(job: Job) -> dict[str, str]:
    return _computing_environment(job, threads_each(job.sites))


def _computing_environment(job: Job, threads: int) -> dict[str, str]:
    """All get fedmerit's share of threads. Its malloc settings are part of the tuned loop."""
    settings = process_environment(threads)
    if job.work == "plain":
        return {name: value for name, value in settings.items() if "THREADS" in name}
    return settings


class Supervisor:
    def __init__(self, job: Job, programs: Path) -> None:
        require_isolation()
        self._job, self._programs = job, programs
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._deadline = time.monotonic() + LONGEST_ROUND_SECONDS
        self._environment = {
            **os.environ,
            **NO_TELEMETRY,
            **QUIET_LOGS,
            JOB_VARIABLE: str(job.save()),
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(CHECKOUT),
            "CUDA_VISIBLE_DEVICES": "",
            # Peers keep settings in the home folder, and spool models to the temporary one.
            "HOME": str(job.folder),
            "TMPDIR": str(job.folder),
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A process can start another between being listed and being killed, so stop them first.
        stopped: set[psutil.Process] = set()
        while running := set(with_descendants(self._living())) - stopped:
            for process in running:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            stopped |= running
        for process in stopped:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for child in self._children.values():
            child.wait()
        psutil.wait_procs(stopped, timeout=5)

    def start(
        self, name: str, *command: object, environment: Mapping[str, str] | None = None
    ) -> psutil.Process:
        with self.log(name).open("ab") as log:
            self._children[name] = subprocess.Popen(
                [self._programs / str(command[0]), *map(str, command[1:])],
                cwd=self._job.folder,
                env={**self._environment, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return psutil.Process(self._children[name].pid)

    def run(self, name: str, *command: object) -> float:
        """Returns the seconds that it took."""
        began = time.monotonic()
        self.start(name, *command)
        self.join(name)
        return time.monotonic() - began

    def join(self, name: str) -> None:
        self._children[name].wait()
        self.check()

    def wait_until(self, condition: Callable[[], object], pause: float = POLL_SECONDS) -> None:
        while not condition():
            self.check()
            time.sleep(pause)

    def check(self) -> None:
        for name, child in self._children.items():
            if child.poll():
                raise RunFailed(f"{name} ended with {child.returncode}. See {self.log(name)}")
        if time.monotonic() > self._deadline:
            self._deadline = max(self._job.round_ends(), default=0) + LONGEST_ROUND_SECONDS
        if time.monotonic() > self._deadline:
            raise RunFailed(f"A round never ended. See the logs in {self._job.folder}")

    def log(self, name: str) -> Path:
        return self._job.folder / f"{name}.log"

    def _living(self) -> list[psutil.Process]:
        children = self._children.values()
        return [psutil.Process(child.pid) for child in children if child.poll() is None]
