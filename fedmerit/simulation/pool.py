"""Shares jobs out among workers: each to where its data is, and again if the worker is lost."""

import logging
import threading
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from fedcore.errors import FedmeritError
from fedcore.system.cpu import centre_threads
from fedcore.system.workers import Job, Result, SharedValue, shared_values_in
from fedmerit.simulation.errands import Errand, Ticket, ValueMissing, forget, run_errand

logger = logging.getLogger("fedmerit")

ERRAND_SECONDS = 0.25  # short jobs travel together, until they take about this long
ROLL_CALL_SECONDS = 1.0
MOST_LOSSES = 3  # of workers under one job, which is then probably the cause


class Crew(Protocol):
    """Worker processes, on this machine or in a cluster."""

    losses: tuple[type[BaseException], ...]  # what a job raises when its worker has died

    def workers(self, *, afresh: bool = False) -> Mapping[str, Executor]:
        """An executor for each worker that was there lately, or is now. There is at least one."""

    def most_at_once(self, threads: int) -> int: ...

    def pack(self, errand: Errand) -> bytes: ...

    def close(self, *, interrupt: bool) -> None: ...


class Backlog:
    """The jobs that have not been given out, by the worker that has their data."""

    def __init__(self, homes: Sequence[str | None]) -> None:
        self._queues: dict[str | None, deque[int]] = defaultdict(deque)
        for index, home in enumerate(homes):
            self._queues[home].append(index)

    def __len__(self) -> int:
        return sum(map(len, self._queues.values()))

    def take(self, worker: str, most: int) -> list[int]:
        """Its own jobs, else nobody's, else the last of the worker that is furthest behind."""
        if queue := self._queues[worker] or self._queues[None]:
            return [queue.popleft() for _ in range(min(most, len(queue)))]
        queue = max(self._queues.values(), key=len)
        return [queue.pop() for _ in range(min(most, len(queue)))]

    def put_back(self, indices: list[int]) -> None:
        self._queues[None].extend(indices)


class Assignment(NamedTuple):
    worker: str
    indices: list[int]


class Pool:
    def __init__(self, crew: Crew) -> None:
        self._crew, self._run = crew, uuid.uuid4().hex
        self._lasting: dict[str, set[str]] = defaultdict(set)  # the values that each worker has
        self._passing: dict[str, set[str]] = defaultdict(set)
        self._homes: dict[tuple[str, ...], str] = {}
        self._workers: Mapping[str, Executor] = {}
        self._running: dict[Future[Any], Assignment] = {}
        self._busy, self._giving_out, self._closed = threading.Lock(), threading.Lock(), False

    def map(
        self, work: Callable[..., Result], jobs: Sequence[Job], threads: int = 0
    ) -> list[Result]:
        """Unless told otherwise, with as many threads as the contribution service has."""
        results: dict[int, Result] = {}
        self.each(work, jobs, threads or centre_threads(), results.__setitem__)
        return [results[index] for index in range(len(jobs))]

    def each(
        self,
        work: Callable[..., Result],
        jobs: Sequence[Job],
        threads: int,
        on_result: Callable[[int, Result], None],
    ) -> None:
        """Hand over each job's index and result as soon as it is done."""
        with self._busy:
            backlog = Backlog([self._homes.get(_data_of(job)) for job in jobs])
            losses: Counter[int] = Counter()
            finished: list[tuple[int, Result]] = []
            at_once = 1
            while backlog or self._running or finished:
                self._workers = workers = self._crew.workers()
                self._give_out(work, jobs, threads, backlog, workers, at_once)
                while finished:  # only now, so that the workers are busy meanwhile
                    on_result(*finished.pop())
                wait(self._running, ROLL_CALL_SECONDS, FIRST_COMPLETED)
                for future, assignment in list(self._running.items()):
                    if not future.done() and assignment.worker in workers:
                        continue
                    if outcome := self._collect(future, losses):
                        results, seconds = outcome
                        finished += zip(assignment.indices, results, strict=True)
                        at_once = int(ERRAND_SECONDS * len(results) / max(seconds, 1e-3))
                    else:
                        backlog.put_back(assignment.indices)
                        at_once = 1

    def close(self) -> None:
        with self._giving_out:
            self._closed = True
        if not (interrupt := bool(self._running)):
            with suppress(*self._crew.losses):
                workers = self._workers.values()
                wait([worker.submit(forget, self._run) for worker in workers], ROLL_CALL_SECONDS)
        self._crew.close(interrupt=interrupt)

    def _give_out(
        self,
        work: Callable[..., Any],
        jobs: Sequence[Job],
        threads: int,
        backlog: Backlog,
        workers: Mapping[str, Executor],
        at_once: int,
    ) -> None:
        busy = {assignment.worker for assignment in self._running.values()}
        idle = [name for name in workers if name not in busy]
        for worker in idle[: max(0, self._crew.most_at_once(threads) - len(busy))]:
            # Errands shrink towards the end, so that all workers finish together.
            most = max(1, min(at_once, len(backlog) // (2 * len(workers))))
            if not (indices := backlog.take(worker, most)):
                return
            errand = self._errand(worker, work, [jobs[index] for index in indices], threads)
            packed = self._crew.pack(errand)
            with self._giving_out:
                if self._closed:
                    raise FedmeritError("The simulation was stopped.")
                self._running[workers[worker].submit(run_errand, packed)] = Assignment(
                    worker, indices
                )

    def _errand(
        self, worker: str, work: Callable[..., Any], jobs: list[Job], threads: int
    ) -> Errand:
        needed = {value.key: value for job in jobs for value in shared_values_in(job)}
        lasting, passing = self._lasting[worker], self._passing[worker]
        lacking = [
            each for key, each in needed.items() if key not in lasting and key not in passing
        ]
        lasting.update(value.key for value in lacking if value.lasting)
        self._passing[worker] = set(needed)
        self._homes |= dict.fromkeys(map(_data_of, jobs), worker)
        return Errand(self._run, work, [tuple(map(_ticket, job)) for job in jobs], threads, lacking)

    def _collect(self, future: Future[Any], losses: Counter[int]) -> tuple[list[Any], float] | None:
        """None if the jobs must be given out again."""
        worker, indices = self._running.pop(future)
        try:
            if future.done():
                outcome: tuple[list[Any], float] = future.result()
                return outcome
            future.cancel()
        except ValueMissing:
            indices = []
        except self._crew.losses:
            self._crew.workers(afresh=True)  # this raises if the whole cluster has gone
        self._lasting[worker], self._passing[worker] = set(), set()
        losses.update(indices)
        if any(losses[index] >= MOST_LOSSES for index in indices):
            raise FedmeritError(
                f"{MOST_LOSSES} workers in a row died on the same job, probably for lack of "
                "memory. Give them more, and run the same command again to resume."
            )
        if indices and not self._closed:
            logger.warning("The worker %s was lost. Its work is being done again.", worker)
        return None


def _data_of(job: Job) -> tuple[str, ...]:
    return tuple(value.key for value in shared_values_in(job) if value.lasting)


def _ticket(argument: object) -> object:
    return Ticket(argument.key, argument.lasting) if isinstance(argument, SharedValue) else argument
