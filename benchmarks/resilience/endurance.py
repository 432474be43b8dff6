"""Memory, open files and disk over a long run."""

import statistics
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import print_table
from benchmarks.resilience import federations
from fedcore.system.run_folder import RunFolder

EARLY, WINDOW = 50, 9


def report(work: Path, rounds: int = 500) -> None:
    """Each figure is a median over a few rounds, since files and buffers come and go in each."""
    document = federations.table_federation(work, {"north": "honest", "south": "honest"}) | {
        "training": {"rounds": rounds + 2 * WINDOW},
        "scoring": {"every": 20, "audit_steps": 50},
        "gan": {"steps": 50},
    }
    folder, file = RunFolder(work / "run"), federations.settings_file(work, document)
    readings: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with federations.launched(work / "run.log", "run", file, "--out", folder.root) as launcher:
        federations.await_services(folder, launcher)
        for update in federations.updates(folder):
            for mark in (EARLY, rounds):
                if abs(update.status.round - mark) <= WINDOW:
                    for name, value in _read(folder, launcher.pid).items():
                        readings[name][mark].append(value)
            if update.status.round > rounds + WINDOW:
                break
        launcher.wait()
    rows = []
    for name, values in sorted(readings.items()):
        early, late = (statistics.median(values[mark] or [0]) for mark in (EARLY, rounds))
        rows.append([name, f"{early:,.0f}", f"{late:,.0f}", f"{late / max(early, 1) - 1:+.1%}"])
    print_table(f"{rounds} rounds", ["", f"Round {EARLY}", f"Round {rounds}", "Change"], rows)


def _read(folder: RunFolder, launcher: int) -> dict[str, float]:
    values: dict[str, float] = defaultdict(float)
    for name, process in federations.children_of(launcher).items():
        values[f"Memory, MB: {name}"] = process.memory_info().rss / 1e6
        values[f"Open files: {name}"] = process.num_fds()
    for path in folder.root.rglob("*"):
        part = (
            "sites' records" if path.suffix == ".jsonl" else path.relative_to(folder.root).parts[0]
        )
        with suppress(FileNotFoundError):
            if path.is_file() and (path.parent != folder.root or "db" in path.suffix):
                values[f"Disk, kB: {part}"] += path.stat().st_size / 1e3
    return values
