"""python -m benchmarks.accuracy DATA: `fedmerit run` with 8 clean sites of 2,500, by both rules."""

import json
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

from benchmarks.harness import SOURCES, print_table
from fedcore.messages.reports import Report
from fedcore.system.run_folder import RunFolder

SETTINGS = """
[task]
label = "{label}"
[training]
random_seed = 1
[scoring]
rule = "{rule}"
[split]
data = {data}
test_samples = 4000
[[groups]]
name = "site"
sites = 8
samples = 2500
"""


def run(data: Path, work: Path, name: str, rule: str) -> list[object]:
    source, out = SOURCES[name], work / f"accuracy-{name}-{rule}"
    file = out.with_suffix(".toml")
    file.write_text(
        SETTINGS.format(label=source.label, rule=rule, data=json.dumps(str(data / source.file)))
    )
    command = [sys.executable, "-m", "fedmerit", "run", str(file), "--out", str(out)]
    if not RunFolder(out).model_file.exists():
        subprocess.run(command, check=True, stdout=sys.stderr)
    report = Report.model_validate_json(RunFolder(out).report_file.read_bytes())
    shares = [site.contribution for site in report.sites]
    return [
        name,
        rule,
        *(f"{report.rounds[number - 1].test_accuracy:.1%}" for number in (5, 10, 20)),
        f"{min(shares):.1%} to {max(shares):.1%}",
        sum(site.status != "active" for site in report.sites),
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    rows = [
        run(options.data.resolve(), options.work, name, rule)
        for name in ("customers", "cifar10")
        for rule in ("audited", "basic")
    ]
    header = ["Data", "Rule", "Round 5", "Round 10", "Round 20", "Contributions", "Excluded"]
    print_table("Test accuracy of 8 clean sites with 2,500 samples each", header, rows)


if __name__ == "__main__":
    main()
