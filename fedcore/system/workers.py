"""Jobs that can run on any thread, process or machine, and the values that they need."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")
Job = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class SharedValue:
    """Stands for a large argument, which a worker gets once however many of its jobs name it.

    `load` runs wherever this machine's files can be read. A `lasting` value stays on its worker
    for the whole run.
    """

    load: Callable[[], Any]
    lasting: bool = False
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, value: object, *, lasting: bool = False) -> "SharedValue":
        return cls(partial(_itself, value), lasting)


class Workers(Protocol):
    def map(self, work: Callable[..., Result], jobs: Sequence[Job]) -> list[Result]:
        """`work(*job)` for each job, with every shared value replaced by its value."""


def shared_values_in(job: Job) -> list[SharedValue]:
    return [argument for argument in job if isinstance(argument, SharedValue)]


def _itself(value: object) -> object:
    return value
