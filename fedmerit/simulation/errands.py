"""What a worker does with the jobs that it is sent, and what it keeps between them."""

import pickle
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fedcore.system.cpu import keep_freed_memory
from fedcore.system.workers import Job, SharedValue

ABANDONED_SECONDS = 600


class Ticket(NamedTuple):
    """Stands for a shared value among a job's arguments."""

    key: str
    lasting: bool


class Errand(NamedTuple):
    """Some jobs of one run, and the values that the worker is thought to lack."""

    run: str
    work: Callable[..., Any]
    jobs: list[Job]
    threads: int
    values: list[SharedValue]


class ValueMissing(Exception):
    """The worker was restarted, and must be sent everything again."""


@dataclass
class Shelf:
    values: dict[Ticket, object] = field(default_factory=dict)
    used: float = field(default_factory=time.monotonic)


_shelves: dict[str, Shelf] = {}
# A worker's threads share its networks and torch's generator, so they take turns.
_turn = threading.Lock()


def get_ready() -> None:
    """Load torch before there is work."""
    with _turn:
        import fedmerit.simulation.sites  # noqa: F401


def run_errand(packed: bytes) -> tuple[list[Any], float]:
    """The jobs' results, and the seconds that they took."""
    import torch

    with _turn:
        errand: Errand = pickle.loads(packed)
        keep_freed_memory()
        torch.set_num_threads(errand.threads)
        values = _stock(errand)
        began = time.monotonic()
        results = [
            errand.work(*(values[part] if isinstance(part, Ticket) else part for part in job))
            for job in errand.jobs
        ]
        return results, time.monotonic() - began


def forget(run: str) -> None:
    _shelves.pop(run, None)


def _stock(errand: Errand) -> dict[Ticket, object]:
    """A value that is not lasting stays only while one errand after another needs it."""
    shelf = _shelves.setdefault(errand.run, Shelf())
    shelf.used = time.monotonic()
    for run, other in list(_shelves.items()):
        if shelf.used - other.used > ABANDONED_SECONDS:
            forget(run)
    needed = {part for job in errand.jobs for part in job if isinstance(part, Ticket)}
    for ticket in [ticket for ticket in shelf.values if not (ticket.lasting or ticket in needed)]:
        del shelf.values[ticket]
    for value in errand.values:
        shelf.values[Ticket(value.key, value.lasting)] = value.load()
    if not needed <= shelf.values.keys():
        raise ValueMissing
    return shelf.values
