"""Long work says how far it is. A command may show that; a library call stays quiet."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

Item = TypeVar("Item")
# Given a description and a total, it yields a function that is told how much is done.
Gauge = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

_gauge: Gauge = lambda description, total: nullcontext(lambda done: None)  # noqa: E731


def show_progress_with(gauge: Gauge) -> None:
    global _gauge
    _gauge = gauge


def tracked(
    items: Iterable[Item],
    description: str,
    total: int,
    size: Callable[[Item], int] = lambda item: 1,
) -> Iterator[Item]:
    with _gauge(description, total) as reach:
        done = 0
        for item in items:
            yield item
            reach(done := done + size(item))
