"""Server-sent events that keep one open page up to date."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator, Callable

from starlette.concurrency import run_in_threadpool

TICK_SECONDS = 0.1
SHORTEST_PAUSE = 0.5
# A page that is slow to draw is drawn less often, so that the run keeps most of the time.
PAUSE_PER_SECOND_OF_WORK = 9


async def changes(
    draw: Callable[[], dict[str, str]], is_stopping: Callable[[], bool], *, is_hidden: bool
) -> AsyncIterator[str]:
    """The parts that differ from those last sent, until the page or the coordinator is closed.

    A stopping coordinator draws once more, which is the only time that a hidden page is drawn.
    """
    yield ":\n\n"  # to Firefox, a stream is open only once something has come
    sent: dict[str, str] = {}
    due, is_last = math.inf if is_hidden else 0.0, False
    while not is_last:
        is_last, began = is_stopping(), time.monotonic()
        if began < due and not is_last:
            await asyncio.sleep(TICK_SECONDS)
            continue
        parts = await run_in_threadpool(draw)
        now = time.monotonic()
        due = now + max(SHORTEST_PAUSE, PAUSE_PER_SECOND_OF_WORK * (now - began))
        if changed := {name: html for name, html in parts.items() if html != sent.get(name)}:
            yield f"data: {json.dumps(changed)}\n\n"
        sent = parts
