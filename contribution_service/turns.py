"""With many classes every job holds large arrays, so only a few run at once, whatever the cores."""

from collections.abc import Callable, Sequence

from fedcore.exam_size import MOST_LOGITS
from fedcore.system.workers import Job, Result, Workers

LOGITS_AT_ONCE = 4 * MOST_LOGITS


class InTurns:
    def __init__(self, workers: Workers, classes: int, seeds: int, samples_per_class: int) -> None:
        logits = min(classes * max(seeds, samples_per_class * classes), MOST_LOGITS)
        self._workers, self._at_once = workers, LOGITS_AT_ONCE // logits

    def map(self, work: Callable[..., Result], jobs: Sequence[Job]) -> list[Result]:
        return [
            result
            for first in range(0, len(jobs), self._at_once)
            for result in self._workers.map(work, jobs[first : first + self._at_once])
        ]
