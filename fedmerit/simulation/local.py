"""Workers on this machine, one for each core."""

import pickle
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from functools import cache
from typing import Any

import loky
from loky.process_executor import ShutdownExecutorError

from fedcore.system.cpu import process_environment, threads_each, usable_cores
from fedmerit.simulation.errands import Errand, get_ready

WARM_SECONDS = 60


class LocalWorker(Executor):
    """One process, replaced when it dies. In a shared pool, its death would end the others."""

    def __init__(self, threads: int) -> None:
        # A worker grows by the data that it keeps, which loky would take for a leak.
        self._environment = process_environment(threads) | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
        self._process, self._replacing = self._new_process(), threading.Lock()

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        with self._replacing:
            try:
                future: Future[Any] = self._process.submit(work, *arguments, **named)
            except (BrokenExecutor, ShutdownExecutorError):
                self._process = self._new_process()
                future = self._process.submit(work, *arguments, **named)
        return future

    def kill(self) -> None:
        with self._replacing:
            self._process.shutdown(kill_workers=True)

    def _new_process(self) -> Any:
        return loky.ProcessPoolExecutor(1, timeout=WARM_SECONDS, env=self._environment)


class LocalCrew:
    losses: tuple[type[BaseException], ...] = (
        BrokenExecutor,
        CancelledError,
        ShutdownExecutorError,
    )

    def __init__(self, sites: int) -> None:
        self._workers = {
            f"process {number + 1}": _warm_worker(number, threads_each(sites))
            for number in range(min(usable_cores(), sites))
        }
        for worker in self._workers.values():
            worker.submit(get_ready)

    def workers(self, *, afresh: bool = False) -> Mapping[str, Executor]:
        return self._workers

    def most_at_once(self, threads: int) -> int:
        return threads_each(threads)

    def pack(self, errand: Errand) -> bytes:
        """These workers read the files themselves."""
        return pickle.dumps(errand, pickle.HIGHEST_PROTOCOL)

    def close(self, *, interrupt: bool) -> None:
        if interrupt:
            for worker in self._workers.values():
                worker.kill()


@cache
def _warm_worker(number: int, threads: int) -> LocalWorker:
    """The next run in this process need not wait for torch to load."""
    return LocalWorker(threads)
