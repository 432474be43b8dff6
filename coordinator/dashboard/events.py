"""Server-sent events that keep one open page up to date."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable

from starlette.concurrency import run_in_threadpool

from coordinator.rounds.status import StatusFeed
from fedcore.settings import MAX_ROUNDS
from fedcore.system.background import in_background

SHORTEST_PAUSE = 0.25
# A page that is slow to draw is drawn less often, so that the run keeps most of the time.
PAUSE_PER_SECOND_OF_WORK = 9


async def changes(
    status_feed: StatusFeed, draw: Callable[[], dict[str, str]]
) -> AsyncIterator[str]:
    """The parts that differ from those last sent. It lasts until the page is closed."""
    loop, news, is_open = asyncio.get_running_loop(), asyncio.Event(), True

    def listen() -> None:
        for _ in status_feed.watch(lambda: is_open, after=MAX_ROUNDS):  # statuses, and no rounds
            loop.call_soon_threadsafe(news.set)

    in_background(listen)
    sent: dict[str, str] = {}
    try:
        while await news.wait():
            news.clear()
            began = time.monotonic()
            parts = await run_in_threadpool(draw)
            work = time.monotonic() - began
            if changed := {name: html for name, html in parts.items() if html != sent.get(name)}:
                yield f"data: {json.dumps(changed)}\n\n"
            sent = parts
            await asyncio.sleep(max(SHORTEST_PAUSE, PAUSE_PER_SECOND_OF_WORK * work))
    finally:
        is_open = False
