"""Simulated federations on the benchmark data, and tables of their results."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from coordinator.store.records import Round
from coordinator.store.run_store import RunStore
from fedcore.messages.reports import Report, SiteReport
from fedcore.settings.file import parse_settings
from fedcore.system.run_folder import RunFolder
from fedmerit.launch.prepare import prepared
from fedmerit.simulation import simulate

Document = dict[str, Any]


class Source(NamedTuple):
    file: str
    label: str
    classes: int
    site_size: int


SOURCES = {
    "customers": Source("customers.csv", "tier", 3, 1000),
    "bank": Source("bank-marketing.csv", "y", 2, 300),
    "credit": Source("credit-default.csv", "Y", 2, 1000),
    "cifar10": Source("cifar10-train.npz", "", 10, 500),
    "fashion": Source("fashion-train.npz", "", 10, 500),
}


class Case(NamedTuple):
    data: str
    seed: int

    def __str__(self) -> str:
        return f"{self.data}-{self.seed}"

    @property
    def source(self) -> Source:
        return SOURCES[self.data]


@dataclass(frozen=True)
class Outcome:
    folder: RunFolder
    report: Report

    def site(self, name: str) -> SiteReport:
        return next(site for site in self.report.sites if site.name == name)

    def group(self, name: str) -> list[SiteReport]:
        return [site for site in self.report.sites if site.name.rpartition("-")[0] == name]

    def rounds(self) -> list[Round]:
        with RunStore.snapshot(self.folder.database) as store:
            return list(store.committed_rounds())

    @property
    def accuracy(self) -> float:
        assert self.report.model.test_accuracy is not None
        return 100 * self.report.model.test_accuracy


@dataclass(frozen=True)
class Bench:
    """A run that is already finished in `work` is read, not repeated."""

    data: Path
    work: Path

    def document(
        self,
        case: Case,
        groups: Sequence[Document],
        *,
        rounds: int,
        test_samples: int = 0,
        rule: str = "audited",
    ) -> Document:
        return {
            "task": {"label": case.source.label},
            "training": {"rounds": rounds, "random_seed": case.seed},
            "scoring": {"rule": rule},
            "split": {"data": self.data / case.source.file, "test_samples": test_samples},
            "groups": [{"measure_gain": False} | group for group in groups],
        }

    def run(self, name: str, document: Document, **hooks: Any) -> Outcome:
        folder = RunFolder(self.work / name)
        if folder.model_file.exists():
            return Outcome(folder, Report.model_validate_json(folder.report_file.read_bytes()))
        print(f"Running {name}", file=sys.stderr, flush=True)
        with prepared(parse_settings(document, self.data), folder.root) as folder:
            return Outcome(folder, simulate(folder, **hooks))


def print_table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(
        f"\n### {title}\n",
        *(f"| {' | '.join(map(str, line))} |" for line in lines),
        sep="\n",
        flush=True,
    )


def verdict(met: bool) -> str:
    return "met" if met else "missed"
