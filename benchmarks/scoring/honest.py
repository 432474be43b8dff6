"""Honest sites stay, size pays in proportion, and tampering with one's own data does not pay."""

import numpy as np

from benchmarks.harness import Bench, Case, Document, Outcome, print_table
from benchmarks.scoring import mixed
from fedcore.data import open_dataset


def _row(name: str, outcome: Outcome) -> list[object]:
    report = outcome.report
    refused = sum(len(entry.refused) for entry in report.rounds)
    uploads = refused + sum(site.rounds_accepted for site in report.sites)
    excluded = sum(site.status != "active" for site in report.sites)
    flagged = sum(bool(site.flags) for site in report.sites)
    return [name, len(report.sites), excluded, flagged, f"{refused} of {uploads:,}"]


def report_exclusions(bench: Bench, cases: list[Case]) -> None:
    tables = [case for case in cases if case.source.label]
    banks = [Case("bank", case.seed) for case in tables]
    rows = [_row(f"mixed, {case}", mixed.run(bench, case)) for case in cases + banks]
    for case in tables:
        pair: list[Document] = [
            {"name": "large", "samples": 3000},
            {"name": "small", "samples": 40},
        ]
        rows.append(
            _row(
                f"two sites, {case}",
                bench.run(f"two-{case}", bench.document(case, pair, rounds=20)),
            )
        )
        odd: list[Document] = [
            {"name": "plain", "sites": 6, "samples": 300},
            {"name": "tiny", "sites": 3, "samples": 10},
            {"name": "one-class", "sites": 3, "samples": 200, "classes": 1},
        ]
        outcome = bench.run(f"converged-{case}", bench.document(case, odd, rounds=150))
        rows.append(_row(f"150 rounds, with tiny and one-class sites, {case}", outcome))
    print_table("Honest sites", ["Run", "Sites", "Excluded", "Flagged", "Uploads refused"], rows)


def tampering(bench: Bench, case: Case) -> dict[str, float]:
    """Contributions over that of the untouched site that each variant was made from."""
    original = mixed.run(bench, case)
    settings, whole = original.folder.settings(), original.site("size-1")
    (listed,) = [site for site in settings.sites if site.name == whole.name]
    data = open_dataset(listed.data, settings.task.label)
    rows = np.arange(len(data))
    ranked = sorted(whole.classes, key=lambda result: -(result.skill or 0))
    best = [data.classes.index(result.name) for result in ranked]
    all_but_worst, best_two = (rows[np.isin(data.labels, kept)] for kept in (best[:-1], best[:2]))
    variants = {
        "untouched": rows,
        "drops its worst class": all_but_worst,
        "keeps its best two": best_two,
        "repeats rows 3 times": np.tile(rows, 3),
        "best two, repeated to size": np.resize(best_two, len(rows)),
    }
    folder = bench.work / f"variants-{case}"
    folder.mkdir(parents=True, exist_ok=True)
    document = {
        "task": {"label": settings.task.label, "seed_data": settings.task.seed_data[0].path},
        "training": {"rounds": 3, "random_seed": case.seed},
        "sites": [
            {"name": name, "data": data.write(kept, data.labels[kept], folder / name)}
            for name, kept in variants.items()
        ],
    }
    shares = {
        site.name: site.contribution
        for site in bench.run(f"tampering-{case}", document).report.sites
    }
    return {name: shares[name] / shares["untouched"] for name in list(variants)[1:]}


def report_incentives(bench: Bench, cases: list[Case]) -> None:
    columns = []
    for case in cases:
        outcome = mixed.run(bench, case)
        larger = outcome.site("size-5").contribution / outcome.site("size-0.5").contribution
        columns.append({"has 10 times the samples": larger} | tampering(bench, case))
    rows = ([name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0])
    print_table("What an honest site's share is multiplied by", ["If it", *cases], rows)
