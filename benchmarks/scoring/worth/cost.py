"""Processor time as rows and sites grow."""

import time
from collections.abc import Iterator

from benchmarks.scoring.worth.consortium import Consortium, Figure
from fedcore.moments.site import summarise


def cost(consortium: Consortium) -> Iterator[Figure]:
    for size in (500, 2500, 25_000):
        samples, start = consortium.samples(consortium.peek(size)), time.process_time()
        summarise(consortium.feature_map, samples, 1)
        yield Figure(f"Seconds at a site of {size:,} rows", time.process_time() - start)
    members = list(consortium.members(20, 500).values())
    for count in (100, 1000):
        start = time.process_time()
        consortium.value({str(at): members[at % len(members)] for at in range(count)})
        yield Figure(f"Seconds at the centre for {count:,} sites", time.process_time() - start)
