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
from fedmerit.cli.commands.join import open_link
from participant.client import Participant
from participant.limits import Limits


class Performer:
    def __init__(self, job: Job, site: str) -> None:
        self._samples, self._work = job.samples, SiteWork(job, site)

    def claim(self) -> Claim:
        counts = [self._samples // CLASSES] * CLASSES
        return Claim(samples=self._samples, distinct_samples=self._samples, label_counts=counts)

    def perform(self, task: Task, start: Tensors) -> Tensors:
        return self._work.on_arrays(start)


def main(site: str) -> None:
    configure_logs("json")
    performer = Performer(Job.current(), site)
    await_server()
    with open_link(Path(f"{site}.invite")) as link:
        Participant(link, lambda _: performer, Limits()).take_part()


if __name__ == "__main__":
    main(sys.argv[1])
