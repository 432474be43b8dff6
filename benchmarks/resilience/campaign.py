"""SIGKILL for a random process at a random moment. Each run must end as an undisturbed one does."""

import random
import subprocess
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import grpc
import psutil

import fedmerit.demo
from benchmarks.harness import print_table
from benchmarks.resilience import federations
from benchmarks.resilience.federations import Document
from fedcore.stubs import operator_pb2, operator_pb2_grpc
from fedcore.system.run_folder import RunFolder
from fedmerit.api import read_report

# For each moment, the service whose work is cut. It is the victim of half the kills.
BUSY = {
    "training": "site",
    "upload": "coordinator",
    "screening": "contribution",
    "aggregation": "coordinator",
    "GAN training": "gan",
    "scoring": "contribution",
    "commit": "coordinator",
}
KINDS = ("coordinator", "contribution", "gan", "site")
PHASES = {
    operator_pb2.PHASE_COLLECT: "training",
    operator_pb2.PHASE_AUDIT: "training",
    operator_pb2.PHASE_SCREEN: "screening",
    operator_pb2.PHASE_AGGREGATE: "aggregation",
    operator_pb2.PHASE_SCORE: "scoring",
    operator_pb2.PHASE_COMMIT: "commit",
}
LONGEST_RUN = 900


@dataclass
class Tally:
    kills: Counter[tuple[str, str]] = field(default_factory=Counter)
    runs: int = 0
    differing: list[Path] = field(default_factory=list)


def tables(work: Path) -> Document:
    sites = {"north": "honest", "south": "honest", "echo": "replay"}
    return federations.table_federation(work, sites, rows=2000) | {
        "model": {"name": "custom", "code": str(federations.ballasted_model(work, 20))},
        "training": {"rounds": 6},
        "scoring": {"every": 2, "audit_steps": 60},
        "gan": {"steps": 100},
    }


def images(work: Path) -> Document:
    work.mkdir(parents=True, exist_ok=True)
    data = str(Path(fedmerit.demo.__file__).with_name("fashion.npz"))
    return {
        "split": {"data": data, "seed_samples": 100, "test_samples": 200},
        "groups": [
            {"name": "shop", "sites": 2, "samples": 300},
            {"name": "idle", "samples": 200, "behaviour": "free-rider"},
        ],
        "training": {"rounds": 6},
        "scoring": {"every": 2, "audit_steps": 20, "samples_per_class": 20},
        "gan": {"steps": 30},
    }


def campaign(work: Path, document: Document, kills: int, seed: int, tally: Tally) -> None:
    """The undisturbed run is a simulation, so that it also shows that both commands agree."""
    file, dice = federations.settings_file(work, document), random.Random(seed)
    federations.fedmerit("simulate", file, "--out", work / "undisturbed")
    expected = federations.outcome(read_report(work / "undisturbed"))
    goal = tally.kills.total() + kills
    while tally.kills.total() < goal:
        tally.runs += 1
        folder, log = RunFolder(work / f"run-{tally.runs}"), work / f"run-{tally.runs}.log"
        with federations.launched(log, "run", file, "--out", folder.root) as launcher:
            federations.await_services(folder, launcher)
            with federations.operator(folder) as stub:
                while tally.kills.total() < goal and _strike(folder, launcher, stub, dice, tally):
                    pass
            is_done = launcher.wait(LONGEST_RUN) == 0
        if not (is_done and federations.outcome(read_report(folder.root)) == expected):
            tally.differing.append(log)


def _strike(
    folder: RunFolder,
    launcher: subprocess.Popen[bytes],
    stub: operator_pb2_grpc.OperatorServiceStub,
    dice: random.Random,
    tally: Tally,
) -> bool:
    """Wait for a moment that is drawn at random, and kill. False if the run ends first."""
    wanted, give_up = dice.choice(list(BUSY)), time.monotonic() + LONGEST_RUN
    kind = dice.choice([BUSY[wanted], dice.choice(KINDS)])
    while launcher.poll() is None and time.monotonic() < give_up:
        # Not always at the first sight of it, so that kills fall all through a phase.
        if wanted in _moments(folder, stub) and dice.random() < 0.3:
            processes = federations.children_of(launcher.pid)
            names = sorted(name for name in processes if name.startswith(kind))
            if names and wanted in _moments(folder, stub):
                with suppress(psutil.NoSuchProcess):
                    processes[dice.choice(names)].kill()
                    tally.kills[wanted, kind] += 1
                    return True
        time.sleep(0.003)
    return False


def _moments(folder: RunFolder, stub: operator_pb2_grpc.OperatorServiceStub) -> set[str]:
    """What the run is in the middle of. Nothing, while it waits for a service to come back."""
    try:
        status = stub.GetStatus(operator_pb2.GetStatusRequest(), timeout=5).status
    except grpc.RpcError:
        return set()
    if any(name.endswith(" service") for name in status.waiting_for):
        return set()
    moments = {PHASES.get(status.phase, "")}
    if status.HasField("gan") and status.gan.step < status.gan.steps:
        moments.add("GAN training")
    if "training" in moments and any(folder.models.glob("*.part")):
        moments.add("upload")
    return moments


def report(work: Path, kills: int = 100) -> None:
    tally = Tally()
    for seed, (make, share) in enumerate([(tables, kills - kills // 4), (images, kills // 4)]):
        place = work / make.__name__
        campaign(place, make(place), share, seed, tally)
    print_table(
        f"{tally.kills.total()} kills in {tally.runs} runs, of which {len(tally.differing)} differ",
        ["During", *KINDS],
        [[moment, *(tally.kills[moment, kind] for kind in KINDS)] for moment in BUSY],
    )
    for log in tally.differing:
        print(f"Differs: {log}")
