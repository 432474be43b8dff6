"""python -m benchmarks.scoring.honest DATA: honest sites are not accused, however long the run."""

from argparse import ArgumentParser
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np

from benchmarks.harness import Bench, Case, Document, Outcome, print_table
from contribution_service.core import LocalScorer
from coordinator.store.run_store import RunStore
from fedcore.data import open_dataset
from fedcore.messages.scoring import Finding, Scorer, Screening
from fedcore.system.run_folder import RunFolder
from fedmerit.demo.customers import write_customers

# For each part: its rounds, and the number of runs on each data set.
PARTS = {
    "tables": (100, {"hospitals": 70, "bank": 70, "tutorial": 25, "customers": 25, "lenders": 10}),
    "long": (1000, {"hospitals": 1, "bank": 1, "tutorial": 1}),
    "images": (20, {"fashion": 3, "cifar10": 2}),
    "bad-round": (20, {"tutorial": 10, "hospitals": 10}),
}
# The data sets that come as one file for each site, and their labels.
LABEL_OF_SITE_FILES = {"tutorial": "tier", "lenders": "Y", "hospitals": "disease"}
TUTORIAL_ROWS = {"seed": 200, "test": 500, "north": 3000, "south": 1000, "east": 400}
ODD_SITES: list[Document] = [
    {"name": "plain", "samples": 300},
    {"name": "small", "samples": 20},
    {"name": "skewed", "samples": 150, "dirichlet": 0.3},
    {"name": "two-classes", "samples": 150, "classes": 2},
    {"name": "one-class", "samples": 60, "classes": 1},
]
UNLUCKY_SITE = {"tutorial": "south", "hospitals": "cleveland"}


def federation(bench: Bench, case: Case, rounds: int) -> Document:
    """All settings but the number of rounds and the random seed are the defaults."""
    if case.data not in LABEL_OF_SITE_FILES:
        return bench.document(case, ODD_SITES, rounds=rounds)
    folder = _tutorial(bench) if case.data == "tutorial" else bench.data / case.data
    seeds = sorted(folder.glob("seed*.csv"))
    sites = sorted(set(folder.glob("*.csv")) - {*seeds, folder / "test.csv"})
    return {
        "task": {
            "label": LABEL_OF_SITE_FILES[case.data],
            "seed_data": seeds[case.seed % len(seeds)],
        },
        "training": {"rounds": rounds, "random_seed": case.seed},
        "sites": [{"name": path.stem, "data": path, "measure_gain": False} for path in sites],
    }


def with_a_bad_round(bench: Bench, case: Case, rounds: int) -> tuple[Outcome, int]:
    """The run is stopped before and after one round, in which a site's file has shifted labels."""
    name, bad_round = f"bad-round-{case}", 1 + 7 * case.seed % (rounds - 1)
    document = federation(bench, case, rounds)
    (site,) = [site for site in document["sites"] if site["name"] == UNLUCKY_SITE[case.data]]
    data = open_dataset(site["data"], document["task"]["label"])
    (folder := bench.work / f"{name}-data").mkdir(parents=True, exist_ok=True)

    def write(shift: int) -> None:
        labels = (data.labels + shift) % len(data.classes)
        site["data"] = data.write(np.arange(len(data)), labels, folder / site["name"])

    for shift, last in ((0, bad_round - 1), (1, bad_round)):
        if (left := last - _rounds_done(bench, name)) > 0:
            write(shift)
            with suppress(_Stop):
                bench.run(name, document, observe=_stopping_after(left))
    write(0)
    return bench.run(name, document), bad_round


def report(bench: Bench, parts: Collection[str] = PARTS, most: int | None = None) -> None:
    """With `most`, only that many runs on each data set."""
    rows = []
    for part in (part for part in parts if part != "bad-round"):
        for data, cases in _cases(part, most):
            rounds = PARTS[part][0]
            outcomes = [
                bench.run(f"honest-{case}-{rounds}", federation(bench, case, rounds))
                for case in cases
            ]
            rows.append([data, rounds, len(cases), *_accusations(outcomes)])
    if rows:
        header = ["Data", "Rounds", "Runs", "Sites", "Excluded or held", "Flagged"]
        print_table("Honest sites", [*header, "Uploads refused", "Audits refused"], rows)
    if "bad-round" in parts:
        print_table(
            "One round with wrong labels",
            ["Data", "Runs", "It cost exactly that round", "It went unnoticed", "It cost more"],
            (_bad_rounds(bench, data, cases) for data, cases in _cases("bad-round", most)),
        )


def _cases(part: str, most: int | None) -> Iterator[tuple[str, list[Case]]]:
    for data, runs in PARTS[part][1].items():
        yield data, [Case(data, seed) for seed in range(1, runs + 1)][:most]


def _accusations(outcomes: Sequence[Outcome]) -> list[object]:
    sites = [site for outcome in outcomes for site in outcome.report.sites]
    uploads: list[Finding] = []
    audits: list[Finding] = []
    for outcome in outcomes:
        for record in outcome.rounds():
            uploads += record.findings.values()
            audits += [score.finding for score in record.scores.sites] if record.scores else []
    return [
        len(sites),
        sum(site.status != "active" or bool(site.held) for site in sites),
        sum(bool(site.flags) for site in sites),
        *(
            f"{sum(one.fault != 'none' for one in findings)} of {len(findings):,}"
            for findings in (uploads, audits)
        ),
    ]


def _bad_rounds(bench: Bench, data: str, cases: Sequence[Case]) -> list[object]:
    rounds, costs = PARTS["bad-round"][0], []
    for case in cases:
        outcome, bad_round = with_a_bad_round(bench, case, rounds)
        site = outcome.site(UNLUCKY_SITE[data])
        unpaid = rounds - sum(line.rounds for line in site.earnings if line.points)
        refused = {entry.round for entry in outcome.report.rounds if entry.refused}
        stayed = all(site.status == "active" for site in outcome.report.sites)
        costs.append(unpaid if stayed and refused <= {bad_round} else rounds)
    return [data, len(cases), costs.count(1), costs.count(0), sum(cost > 1 for cost in costs)]


def _rounds_done(bench: Bench, name: str) -> int:
    if not (database := RunFolder(bench.work / name).database).exists():
        return 0
    with RunStore.snapshot(database) as store:
        return sum(1 for _ in store.committed_rounds())


def _tutorial(bench: Bench) -> Path:
    """The files of docs/tutorial.md."""
    (folder := bench.work / "tutorial-data").mkdir(parents=True, exist_ok=True)
    for seed, (name, rows) in enumerate(TUTORIAL_ROWS.items()):
        write_customers(folder / f"{name}.csv", rows, seed)
    return folder


class _Stop(Exception):
    pass


def _stopping_after(rounds: int) -> Callable[[LocalScorer], Scorer]:
    """Models are cleared away once a round is committed, and before the next one begins."""

    class Stopper:
        def __init__(self, scorer: LocalScorer) -> None:
            self._scorer, self._screened = scorer, 0

        def __getattr__(self, name: str) -> Any:
            return getattr(self._scorer, name)

        def screen(self, screening: Screening) -> list[Finding]:
            self._screened += 1
            return self._scorer.screen(screening)

        def keep_only(self, models: Collection[str]) -> None:
            if self._screened == rounds:
                raise _Stop

    return lambda scorer: cast(Scorer, Stopper(scorer))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument(
        "--work",
        type=Path,
        default=Path("runs/benchmarks"),
        help="finished runs in it are not repeated",
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--most", type=int, help="at most this many runs on each data set")
    options = parser.parse_args()
    report(Bench(options.data.resolve(), options.work.resolve()), options.parts, options.most)


if __name__ == "__main__":
    main()
