"""Memory and time of a federation with very many classes and default settings. Linux only.

python -m benchmarks.many_classes                 # fedmerit simulate
python -m benchmarks.many_classes --command run   # a process for each service and site
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import typer

COLUMNS = 10
SAMPLE_SECONDS = 0.2
SETTINGS = """
[task]
label = "kind"

[training]
random_seed = {seed}
{rounds}

[split]
data = "all.csv"
seed_samples = {seeds}
test_samples = {rows}

[[groups]]
name = "honest"
sites = {sites}
samples = {rows}
"""


def main(
    command: str = "simulate",
    classes: int = 1000,
    seeds_per_class: int = 10,
    sites: int = 3,
    rows: int = 10_000,
    rounds: int | None = None,
    seed: int = 1,
    out: Path | None = None,
) -> None:
    """`rows` are those of each site, and of the test data. `out` keeps the files."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, seeds = out or Path(scratch), seeds_per_class * classes
        folder.mkdir(exist_ok=True)
        _write_table(folder / "all.csv", classes, 2 * (seeds + (sites + 1) * rows), seed)
        settings = folder / "federation.toml"
        length = f"rounds = {rounds}" if rounds else ""
        settings.write_text(
            SETTINGS.format(seed=seed, rounds=length, seeds=seeds, sites=sites, rows=rows)
        )
        start = time.monotonic()
        total, largest = _peaks([command, str(settings), "--out", str(folder / "run")])
        seconds = time.monotonic() - start
        report = json.loads((folder / "run/report.json").read_text())
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"peak memory: {total / 1e6:,.0f} MB in all, {largest / 1e6:,.0f} MB in one process")
    print(f"{seconds:.0f} s, and {used.ru_utime + used.ru_stime:.0f} s of processor time")
    print(f"test accuracy {report['model']['test_accuracy']:.3f}")
    for site in report["sites"]:
        print({key: site[key] for key in ("name", "status", "quality", "contribution", "reason")})


def _write_table(path: Path, classes: int, rows: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    labels = random.permutation(rows) % classes
    values = random.normal(size=(classes, COLUMNS))[labels]
    values += random.normal(0, 0.3, values.shape)
    columns = {f"measure {at}": column.round(4) for at, column in enumerate(values.T)}
    pa.csv.write_csv(pa.table(columns | {"kind": [f"kind {label}" for label in labels]}), path)


def _peaks(arguments: list[str]) -> tuple[int, int]:
    """Of all processes, with shared pages counted once (PSS), and of the largest (RSS)."""
    child = psutil.Popen([sys.executable, "-m", "fedmerit", *arguments], stdout=subprocess.DEVNULL)
    total = 0
    while child.poll() is None:
        with suppress(psutil.Error):
            processes = [child, *child.children(recursive=True)]
            total = max(total, sum(process.memory_full_info().pss for process in processes))
        time.sleep(SAMPLE_SECONDS)
    if child.returncode:
        raise SystemExit(child.returncode)
    return total, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss


if __name__ == "__main__":
    typer.run(main)
