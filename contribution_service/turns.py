"""With many classes every job holds large arrays, so only a few run at once, whatever the cores."""

from collections.abc import Callable, Sequence
from functools import partial

from fedcore.exam_size import MOST_LOGITS
from fedcore.system.cpu import return_freed_memory
from fedcore.system.workers import Job, Result, Workers

MANY_LOGITS = MOST_LOGITS // 4
LOGITS_AT_ONCE = 4 * MOST_LOGITS


class InTurns:
    def __init__(self, workers: Workers, classes: int, seeds: int, samples_per_class: int) -> None:
        logits = min(classes * max(seeds, samples_per_class * classes), MOST_LOGITS)
        self._workers, self._at_once = workers, LOGITS_AT_ONCE // logits
        self._is_large = logits >= MANY_LOGITS

    def map(self, work: Callable[..., Result], jobs: Sequence[Job]) -> list[Result]:
        if not self._is_large:
            return self._workers.map(work, jobs)
        results = []
        for first in range(0, len(jobs), self._at_once):
            turn = jobs[first : first + self._at_once]
            results += _frugally(self._workers.map, partial(_frugally, work), turn)
        return results


def _frugally(work: Callable[..., Result], *arguments: object) -> Result:
    return_freed_memory()
    result = work(*arguments)
    return_freed_memory()
    return result
