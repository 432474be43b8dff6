"""The service's own workers: threads, since torch computes without the interpreter's lock."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from fedcore.system.cpu import usable_cores
from fedcore.system.workers import Job, Parcel, Result, parcels_in

MOST_THREADS = 8


class Threads:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(min(usable_cores(), MOST_THREADS))
        self._lasting: dict[Parcel, object] = {}

    def map(self, work: Callable[..., Result], jobs: Sequence[Job]) -> list[Result]:
        uses = Counter(parcel for job in jobs for parcel in parcels_in(job))
        for parcel in uses:
            if parcel.lasting and parcel not in self._lasting:
                self._lasting[parcel] = parcel.load()
        # What only one job needs is loaded by that job, so memory does not grow with their number.
        shared = self._lasting | {
            parcel: parcel.load()
            for parcel, count in uses.items()
            if count > 1 and not parcel.lasting
        }

        def value(argument: object) -> object:
            if not isinstance(argument, Parcel):
                return argument
            return shared[argument] if argument in shared else argument.load()

        return list(self._pool.map(lambda job: work(*map(value, job)), jobs))
