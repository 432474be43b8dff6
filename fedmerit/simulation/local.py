"""Workers on this machine, one for each core. A job goes to the one that has its data."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache, partial
from importlib import import_module
from itertools import chain

from fedcore.system.background import in_background
from fedcore.system.cpu import threads_each, usable_cores
from fedcore.system.device_choice import chosen_device
from fedcore.system.workers import Job, Result, shared_values_in
from fedmerit.simulation.local_worker import BatchResult, LocalWorker
from fedmerit.simulation.pool import Pool

BATCH_SECONDS = 0.25  # short jobs are sent together, until they take about this long


class Backlog:
    """The jobs that have not been given out, by the worker that has their data, or None."""

    def __init__(self, owners: Sequence[Hashable]) -> None:
        self._queues: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, owner in enumerate(owners):
            self._queues[owner].append(index)

    def __len__(self) -> int:
        return sum(map(len, self._queues.values()))

    def take(self, worker: Hashable, most: int) -> list[int]:
        """Its own jobs, else nobody's, else the last of the worker that is furthest behind."""
        if queue := self._queues[worker] or self._queues[None]:
            return [queue.popleft() for _ in range(min(most, len(queue)))]
        queue = max(self._queues.values(), key=len)
        return [queue.pop() for _ in range(min(most, len(queue)))]


class LocalPool(Pool):
    def __init__(self, sites: int) -> None:
        threads, count = threads_each(sites), min(usable_cores(), sites)
        self._workers = [_warm_worker(number, threads, chosen_device()) for number in range(count)]
        self._owners: dict[tuple[str, ...], LocalWorker] = {}
        self._running: dict[Future[BatchResult], tuple[LocalWorker, list[int]]] = {}
        self._busy, self._stopped = threading.Lock(), threading.Event()
        for worker in self._workers:
            in_background(partial(worker.run, _load_site_code, [()], threads, self._stopped))

    def as_completed(
        self, work: Callable[..., Result], jobs: Sequence[Job], threads: int
    ) -> Iterator[tuple[int, Result]]:
        with self._busy:
            backlog = Backlog([self._owners.get(_data_of(job)) for job in jobs])
            workers, batch_size = self._workers[: threads_each(threads)], 1
            idle, finished = list(workers), list[tuple[int, Result]]()
            while backlog or self._running or finished:
                while backlog and idle:
                    # Batches shrink towards the end, so that all workers finish together.
                    most = max(1, min(batch_size, len(backlog) // (2 * len(workers))))
                    indices = backlog.take(worker := idle.pop(), most)
                    batch = [jobs[index] for index in indices]
                    self._owners |= dict.fromkeys(map(_data_of, batch), worker)
                    run = partial(worker.run, work, batch, threads, self._stopped)
                    self._running[in_background(run)] = worker, indices
                while finished:  # only now, so that the workers are busy meanwhile
                    yield finished.pop()
                for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                    worker, indices = self._running.pop(future)
                    results, seconds = future.result()
                    idle.append(worker)
                    finished += zip(indices, results, strict=True)
                    batch_size = int(BATCH_SECONDS * len(results) / max(seconds, 1e-3))

    def close(self) -> None:
        self._stopped.set()
        if self._running:
            _warm_worker.cache_clear()
            for worker in self._workers:
                worker.kill()
        else:
            for worker in self._workers:
                worker.forget(set(chain(*self._owners)))


@cache
def _warm_worker(number: int, threads: int, device: str) -> LocalWorker:
    """The next run in this process need not wait for torch to load."""
    return LocalWorker(threads, device)


def _load_site_code() -> None:
    import_module("fedmerit.simulation.sites")


def _data_of(job: Job) -> tuple[str, ...]:
    return tuple(value.key for value in shared_values_in(job) if value.lasting)
