"""The service's own workers: threads, since torch computes without the interpreter's lock."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from fedcore.system.cpu import usable_cores
from fedcore.system.workers import Job, Result, SharedValue, shared_values_in

MOST_THREADS = 8


class Threads:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(min(usable_cores(), MOST_THREADS))
        self._lasting: dict[SharedValue, object] = {}

    def map(self, work: Callable[..., Result], jobs: Sequence[Job]) -> list[Result]:
        uses = Counter(value for job in jobs for value in shared_values_in(job))
        for value in uses:
            if value.lasting and value not in self._lasting:
                self._lasting[value] = value.load()
        # What only one job needs is loaded by that job, so memory does not grow with their number.
        shared = self._lasting | {
            value: value.load() for value, count in uses.items() if count > 1 and not value.lasting
        }

        def resolve(argument: object) -> object:
            if not isinstance(argument, SharedValue):
                return argument
            return shared[argument] if argument in shared else argument.load()

        return list(self._pool.map(lambda job: work(*map(resolve, job)), jobs))
