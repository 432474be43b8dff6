"""Long work says how far it is. A command may show that; a library call stays quiet."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

Item = TypeVar("Item")
# Given a description and a total, it yields a function that is told how much is done.
Display = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

_display: Display = lambda description, total: nullcontext(lambda done: None)  # noqa: E731


def show_progress_with(display: Display) -> None:
    global _display
    _display = display


def tracked(
    items: Iterable[Item],
    description: str,
    total: int,
    size: Callable[[Item], int] = lambda item: 1,
) -> Iterator[Item]:
    with _display(description, total) as reach:
        done = 0
        for item in items:
            yield item
            reach(done := done + size(item))
