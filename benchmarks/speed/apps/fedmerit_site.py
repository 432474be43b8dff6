"""A fedmerit participant that does the benchmark's work in place of training."""

import sys
from pathlib import Path

from benchmarks.speed.job import Job
from benchmarks.speed.networks import CLASSES
from benchmarks.speed.ports import await_server
from benchmarks.speed.site_work import SiteWork
from fedcore.messages.tasks import Claim, Task
from fedcore.models.tensors import Tensors
from fedcore.system.logs import configure_logs
from participant.client import Participant
from participant.connection import open_connection
from participant.limits import Limits


class JobRunner:
    def __init__(self, job: Job, site: str) -> None:
        self._samples, self._work = job.samples, SiteWork(job, site)

    def claim(self) -> Claim:
        counts = [self._samples // CLASSES] * CLASSES
        return Claim(samples=self._samples, distinct_samples=self._samples, label_counts=counts)

    def perform(self, task: Task, start: Tensors) -> Tensors:
        return self._work.on_arrays(start)


def main(site: str) -> None:
    configure_logs("json")
    runner = JobRunner(Job.current(), site)
    await_server()
    with open_connection(Path(f"{site}.invite")) as connection:
        Participant(connection, lambda _: runner, Limits()).take_part()


if __name__ == "__main__":
    main(sys.argv[1])
