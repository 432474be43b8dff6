"""Runs through a relay that delays, cuts and drops connections, and a model of over 2 GB."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import print_table
from benchmarks.resilience import federations
from benchmarks.resilience.relay import Relay
from fedcore.models.tensors import map_tensors
from fedcore.system.run_folder import RunFolder
from fedmerit.api import read_report


class Passage(NamedTuple):
    relay: Relay
    rounds_accepted: int
    model_bytes: int

    @property
    def sent_again(self) -> float:
        """As a share of one model. Handshakes and other calls count against it."""
        return self.relay.passed["up"] / self.model_bytes - self.rounds_accepted

    @property
    def fetched_again(self) -> float:
        """A site needs the first model, each round's new one, and the final model file."""
        return self.relay.passed["down"] / self.model_bytes - self.rounds_accepted - 2


def through_relay(work: Path, megabytes: int, idle_seconds: float, *, silently: bool) -> Passage:
    """Two rounds. The site waits for a late one, and its first transfers are cut at 90%."""
    federations.table_federation(work, {"north": "honest", "late": "honest"})
    code = str(federations.ballasted_model(work, megabytes))
    folder = federations.init(
        work,
        {"scoring.rule": "none", "training.rounds": 2, "model.name": "custom", "model.code": code},
    )
    federations.fedmerit("invite", folder.root, "north", "late", "--out", work)
    cut = megabytes * 900_000
    relay = Relay(folder.address(), 0.005, {"up": [cut], "down": [cut]}, idle_seconds, silently)

    def join(site: str) -> list[object]:
        return [
            "join",
            work / f"{site}.invite",
            "--data",
            work / f"{site}.csv",
            "--model-code",
            code,
            "--no-measure-gain",
        ]

    with (
        federations.launched(work / "up.log", "up", folder.root),
        relay.listening() as address,
        federations.launched(work / "north.log", *join("north"), "--address", address) as north,
    ):
        while north.poll() is None and not (
            relay.faults["idle"] and "Joined" in (work / "north.log").read_text()
        ):
            time.sleep(0.1)
        federations.fedmerit(*join("late"))
        if north.wait():
            raise RuntimeError((work / "north.log").read_text())
    (site,) = [site for site in read_report(folder.root).sites if site.name == "north"]
    return Passage(relay, site.rounds_accepted, folder.model_file.stat().st_size)


def report_relay(work: Path) -> None:
    rows = []
    for name, idle_seconds, silently in (("closed", 1.0, False), ("dropped silently", 8.0, True)):
        passage = through_relay(work / name, 100, idle_seconds, silently=silently)
        faults, again = passage.relay.faults, (passage.sent_again, passage.fetched_again)
        rows.append(
            [name, faults["idle"], faults["cut"], passage.rounds_accepted]
            + [f"{share:.1%}" for share in again]
        )
    header = ["Idle flows", "Dropped", "Cuts", "Rounds of 2", "Sent again", "Fetched again"]
    print_table("A 100 MB model through a relay", header, rows)


def report_large_model(work: Path, megabytes: int = 2200) -> None:
    document = federations.table_federation(work, {"north": "honest"}) | {
        "model": {"name": "custom", "code": str(federations.ballasted_model(work, megabytes))},
        "training": {"rounds": 1, "epochs": 20},
        "scoring": {"rule": "none"},
    }
    folder, began = RunFolder(work / "run"), time.monotonic()
    federations.fedmerit("run", federations.settings_file(work, document), "--out", folder.root)
    seconds, result = time.monotonic() - began, read_report(folder.root)
    ballast = map_tensors(folder.model_file)["ballast"]
    is_whole = np.array_equal(ballast, np.arange(len(ballast), dtype=np.int32).astype(np.float32))
    print_table(
        "A large model, out to a site and back",
        ["GB", "Unchanged values intact", "Test accuracy", "Round, s", "Whole command, s"],
        [
            [
                f"{folder.model_file.stat().st_size / 1e9:.2f}",
                is_whole,
                f"{result.model.test_accuracy:.1%}",
                f"{result.rounds[0].seconds:.0f}",
                f"{seconds:.0f}",
            ]
        ],
    )
