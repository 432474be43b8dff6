"""Size pays in proportion, and tampering with one's own data does not pay."""

import numpy as np

from benchmarks.harness import Bench, Case, print_table
from benchmarks.scoring import mixed
from fedcore.data import open_dataset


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


def report(bench: Bench, cases: list[Case]) -> None:
    columns = []
    for case in cases:
        outcome = mixed.run(bench, case)
        larger = outcome.site("size-5").contribution / outcome.site("size-0.5").contribution
        columns.append({"has 10 times the samples": larger} | tampering(bench, case))
    rows = ([name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0])
    print_table("What an honest site's share is multiplied by", ["If it", *cases], rows)
