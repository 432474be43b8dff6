"""Worker processes that run jobs, on this machine or in a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

from fedcore.errors import FedmeritError
from fedcore.system.cpu import centre_threads
from fedcore.system.workers import Job, Result


class JobKillsWorkers(FedmeritError):
    def __init__(self) -> None:
        super().__init__(
            "Several workers in a row died on the same job, probably for lack of memory. "
            "Give them more, and run the same command again to resume."
        )


class Pool(ABC):
    @abstractmethod
    def as_completed(
        self, work: Callable[..., Result], jobs: Sequence[Job], threads: int
    ) -> Iterator[tuple[int, Result]]:
        """Each job's index and result. The job of a worker that dies is run again."""

    @abstractmethod
    def close(self) -> None:
        """Stop any jobs that are running, and free the shared values."""

    def map(
        self, work: Callable[..., Result], jobs: Sequence[Job], threads: int = 0
    ) -> list[Result]:
        """Unless told otherwise, with as many threads as the contribution service has."""
        results = dict(self.as_completed(work, jobs, threads or centre_threads()))
        return [results[index] for index in range(len(jobs))]


def use_threads(threads: int) -> None:
    """In a worker. Its parent starts it before importing torch, so that the two load it at once."""
    import torch

    torch.set_num_threads(threads)
