"""The published experiments of examples/, with 60 sites on CIFAR-10, under both rules.

To run only a part: python -m benchmarks.scoring.published DATA --rules audited
"""

import tomllib
from argparse import ArgumentParser
from collections.abc import Sequence
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import SOURCES, Bench, Document, Outcome, print_table
from fedcore.samples import Array

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPERIMENTS = ("quantity", "wrong-labels", "noisy-pixels", "label-skew")
RULES = ("audited", "basic")
Groups = dict[str, Array]


def _document(experiment: str) -> Document:
    return tomllib.loads((EXAMPLES / f"{experiment}.toml").read_text())


def run(bench: Bench, experiment: str, rule: str) -> Outcome:
    document = _document(experiment)
    document["split"]["data"] = bench.data / SOURCES["cifar10"].file
    document["scoring"]["rule"] = rule
    return bench.run(f"{experiment}-{rule}", document)


def qualities(bench: Bench, experiment: str, rule: str) -> tuple[dict[int, Groups], int]:
    """Each group's qualities × 100 in each scoring round, and the number of sites excluded."""
    document, outcome = _document(experiment), run(bench, experiment, rule)
    by_round = {
        record.number: {
            group["name"]: np.array(
                [
                    100 * score.quality
                    for score in record.scores.sites
                    if score.finding.site.startswith(group["name"])
                ]
            )
            for group in document["groups"]
        }
        for record in outcome.rounds()
        if record.scores
    }
    return by_round, sum(site.status != "active" for site in outcome.report.sites)


def separation(better: Array, worse: Array) -> float:
    """The gap between the means, in pooled standard deviations."""
    return float(
        (better.mean() - worse.mean()) / np.sqrt((better.var(ddof=1) + worse.var(ddof=1)) / 2)
    )


def pairs_in_order(groups: Groups) -> float:
    pairs = [
        (better[:, None] > worse).ravel() for better, worse in combinations(groups.values(), 2)
    ]
    return float(np.concatenate(pairs).mean())


def report(
    bench: Bench, rules: Sequence[str] = RULES, experiments: Sequence[str] = EXPERIMENTS
) -> None:
    rows = []
    figure = Figure(figsize=(11, 2.8 * len(rules)), layout="constrained")
    axes = figure.subplots(len(rules), len(experiments), sharey=True, squeeze=False)
    for column, experiment in enumerate(experiments):
        for line, rule in enumerate(rules):
            by_round, excluded = qualities(bench, experiment, rule)
            for number, groups in by_round.items():
                means = [values.mean() for values in groups.values()]
                rows.append(
                    [
                        experiment,
                        rule,
                        number,
                        ", ".join(
                            f"{values.mean():.1f} ± {values.std(ddof=1):.1f}"
                            for values in groups.values()
                        ),
                        ", ".join(f"{separation(*pair):.1f}" for pair in pairwise(groups.values())),
                        f"{pairs_in_order(groups):.1%}",
                        ", ".join(f"{mean / means[0] - 1:+.0%}" for mean in means[1:]),
                        excluded,
                    ]
                )
            plot = axes[line, column]
            for place, values in enumerate(groups.values()):
                plot.plot(place + np.linspace(-0.25, 0.25, len(values)), values, "o^s"[place], ms=4)
            plot.set(
                xticks=range(len(groups)),
                xticklabels=list(groups),
                title=f"{experiment}, {rule}",
                ylim=(0, 100),
            )
            axes[line, 0].set_ylabel("quality × 100")
    header = [
        "Experiment",
        "Rule",
        "Round",
        "Quality × 100 of the groups",
        "Gaps ÷ deviation",
        "Pairs in order",
        "Means against the first",
        "Excluded",
    ]
    print_table("The published experiments", header, rows)
    figure.savefig(bench.work / "published.png", dpi=110)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--rules", nargs="+", choices=RULES, default=RULES)
    parser.add_argument("--experiments", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    options = parser.parse_args()
    report(
        Bench(options.data.resolve(), options.work.resolve()), options.rules, options.experiments
    )


if __name__ == "__main__":
    main()
