"""With many classes every job holds large arrays, so only a few run at once, whatever the cores."""

from collections.abc import Callable, Sequence

from fedcore.system.workers import Job, Result, Workers

LOGITS_AT_ONCE = 40_000_000
FEWEST_AT_ONCE = 2


class InTurns:
    def __init__(self, workers: Workers, classes: int, seeds: int, samples_per_class: int) -> None:
        logits = classes * max(seeds, samples_per_class * classes)
        self._workers, self._at_once = workers, max(FEWEST_AT_ONCE, LOGITS_AT_ONCE // logits)

    def map(self, work: Callable[..., Result], jobs: Sequence[Job]) -> list[Result]:
        return [
            result
            for first in range(0, len(jobs), self._at_once)
            for result in self._workers.map(work, jobs[first : first + self._at_once])
        ]
