"""What the benchmarks of simulation share: their arguments, and timed runs in new folders."""

import argparse
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import fedmerit
from benchmarks.harness import Document
from fedcore.messages.reports import Report, Update


class Timed(NamedTuple):
    seconds: float
    report: Report
    # From the end of each round without an audit to that of the one before, by the wall clock.
    rounds: list[float]


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder of benchmark data")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the runs")
    return parser


def scratch(work: Path) -> tempfile.TemporaryDirectory[str]:
    work.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=work)


def image_federation(data: Path, sites: int, samples: int, rounds: int) -> Document:
    """Every round is screened, and the last is audited."""
    return {
        "training": {"rounds": rounds},
        "scoring": {"rounds": [rounds]},
        "split": {"data": data.resolve() / "cifar10-train.npz"},
        "groups": [{"name": "site", "sites": sites, "samples": samples}],
    }


def timed(
    document: Document,
    work: Path,
    scheduler: str | None = None,
    on_update: Callable[[Update], None] = lambda update: None,
) -> Timed:
    """The whole call: splitting and checking the data, every round, and the report."""
    ends: list[float] = []

    def note(update: Update) -> None:
        ends.extend(time.perf_counter() for _ in update.committed)
        on_update(update)

    with scratch(work) as out:
        began = time.perf_counter()
        report = fedmerit.simulate(document, out, scheduler=scheduler, on_update=note)
        spans = zip(pairwise(ends), report.rounds[1:], strict=True)
        rounds = [end - start for (start, end), played in spans if not played.scored]
        return Timed(time.perf_counter() - began, report, rounds)


def warm_up(data: Path, work: Path, sites: int, scheduler: str | None = None) -> None:
    """Have this process and the workers load torch, so that no timed run pays for it."""
    document = image_federation(data, sites, samples=64, rounds=1)
    timed(document | {"scoring": {"rule": "none"}}, work, scheduler)
