"""python -m benchmarks.table_model DATA: the default table model beside pooled boosted trees."""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import fedmerit
from benchmarks.harness import Bench, print_table
from fedcore.samples import Array

SEED_ROWS = 200
RESAMPLES = 200


class Table(NamedTuple):
    """`file` is cut into sites by a column's values, or evenly. A folder is cut already."""

    file: str
    label: str
    by_auc: bool = True
    sites: str | int = 0
    test_rows: int = 0
    left_out: tuple[str, ...] = ()


TABLES = {
    "lenders": Table("lenders", "Y", left_out=("ID",)),
    "hospitals": Table("hospitals", "disease", by_auc=False),
    "bank": Table("bank-marketing.csv", "y", True, "education", 1000, ("duration",)),
    "customers": Table("customers.csv", "tier", False, 8, 5000, ("customer_id",)),
    "adult": Table("adult.csv", "income", True, "race", 6000),
    "loans": Table("credit_data.csv", "Status", True, "Job", 1000),
    "diamonds": Table("diamonds.csv", "cut", False, "color", 5000),
}
# The rows that each lender could have had, by credit limit and age.
SEGMENTS: dict[str, Callable[[Array, Array], Array]] = {
    "big": lambda limit, age: limit > 30_000,
    "prime": lambda limit, age: limit >= 280_000,
    "subprime": lambda limit, age: limit <= 30_000,
    "youth": lambda limit, age: (limit > 30_000) & (age <= 27),
    "senior": lambda limit, age: (limit > 30_000) & (age >= 50),
}


class Files(NamedTuple):
    seeds: Path
    test: Path
    sites: list[Path]


def read(path: Path) -> pa.Table:
    delimiter = ";" if path.name == TABLES["bank"].file else ","
    return pyarrow.csv.read_csv(path, parse_options=pyarrow.csv.ParseOptions(delimiter=delimiter))


def files_of(bench: Bench, name: str, seed: int) -> Files:
    table = TABLES[name]
    folder = _cut(bench, name, seed) if table.sites else bench.data / table.file
    seeds, test = sorted(folder.glob("seed*.csv")), folder / "test.csv"
    return Files(seeds[seed % len(seeds)], test, sorted(set(folder.glob("*.csv")) - {*seeds, test}))


def _cut(bench: Bench, name: str, seed: int) -> Path:
    table, folder = TABLES[name], bench.work / f"table-{name}-{seed}-data"
    rows = read(bench.data / table.file).drop_columns(table.left_out)
    rows = rows.take(np.random.default_rng(seed).permutation(len(rows)))
    parts = {"seed": rows[:SEED_ROWS], "test": rows[SEED_ROWS : SEED_ROWS + table.test_rows]}
    rest = rows[SEED_ROWS + table.test_rows :]
    if isinstance(table.sites, int):
        owners = np.arange(len(rest)) % table.sites
    else:
        owners = codes_of(rest[table.sites])
    parts |= {f"site-{owner}": rest.filter(owners == owner) for owner in np.unique(owners)}
    folder.mkdir(parents=True, exist_ok=True)
    for part, content in parts.items():
        pyarrow.csv.write_csv(content, folder / f"{part}.csv")
    return folder


def joint_probabilities(bench: Bench, name: str, seed: int, files: Files, rounds: int) -> Array:
    """The test rows take no part in the run."""
    document = {
        "task": {"label": TABLES[name].label, "seed_data": files.seeds},
        "training": {"random_seed": seed} | ({"rounds": rounds} if rounds else {}),
        "sites": [{"name": path.stem, "data": path, "measure_gain": False} for path in files.sites],
    }
    outcome = bench.run(f"table-{name}-{seed}-{rounds}", document)
    return fedmerit.load_model(outcome.folder.root).predict(files.test).probabilities


def boosted_probabilities(table: Table, sites: Sequence[Path], test: Path, seed: int) -> Array:
    """On the raw columns. Early stopping is on for small tables too, where it does better."""
    parts = [read(path) for path in (*sites, test)]
    rows = pa.concat_tables(parts, promote_options="permissive")
    labels, trained = labels_of(rows, table), len(rows) - len(parts[-1])
    columns = [
        rows[name] for name in rows.column_names if name not in (table.label, *table.left_out)
    ]
    is_text = [column.type == pa.string() for column in columns]
    features = np.column_stack(
        [
            codes_of(column) if text else column.to_numpy()
            for column, text in zip(columns, is_text, strict=True)
        ]
    )
    trees = HistGradientBoostingClassifier(
        categorical_features=is_text, early_stopping=True, random_state=seed
    )
    return np.asarray(
        trees.fit(features[:trained], labels[:trained]).predict_proba(features[trained:])
    )


def codes_of(column: pa.ChunkedArray) -> Array:
    return np.unique(np.array(column.to_pylist(), str), return_inverse=True)[1]


def labels_of(rows: pa.Table, table: Table) -> Array:
    return codes_of(rows[table.label])


def score(table: Table, labels: Array, probabilities: Array) -> float:
    if table.by_auc:
        return float(roc_auc_score(labels, probabilities[:, 1]))
    return float(np.mean(probabilities.argmax(axis=1) == labels))


def compare(bench: Bench, name: str, seeds: Sequence[int], rounds: int) -> list[object]:
    table, figures = TABLES[name], []
    for seed in seeds:
        files = files_of(bench, name, seed)
        labels = labels_of(read(files.test), table)
        joint = joint_probabilities(bench, name, seed, files, rounds)
        boosted = boosted_probabilities(table, files.sites, files.test, seed)
        scores = [score(table, labels, answers) for answers in (joint, boosted)]
        figures.append([*scores, joint[:, -1].mean(), np.mean(labels == joint.shape[1] - 1)])
    each = " ".join(f"{one[0]:.4f}" for one in figures)
    means = [f"{mean:.4f}" for mean in np.mean(figures, axis=0)]
    return [name, "AUC" if table.by_auc else "Accuracy", *means, each]


def segments(bench: Bench, seeds: Sequence[int]) -> Iterator[list[object]]:
    """The joint model's AUC less that of a lender's own trees, with a bootstrap interval."""
    table, runs = TABLES["lenders"], {seed: files_of(bench, "lenders", seed) for seed in seeds}
    files = runs[seeds[0]]
    test = read(files.test)
    labels = labels_of(test, table)
    joint = [joint_probabilities(bench, "lenders", seed, one, 0) for seed, one in runs.items()]
    for site in files.sites:
        own = [boosted_probabilities(table, [site], files.test, seed) for seed in seeds]
        rows = np.flatnonzero(SEGMENTS[site.stem](test["X1"].to_numpy(), test["X5"].to_numpy()))
        draws = [rows, *np.random.default_rng(0).choice(rows, (RESAMPLES, len(rows)))]
        ours, theirs = (
            np.mean([[score(table, labels[d], one[d]) for d in draws] for one in answers], axis=0)
            for answers in (joint, own)
        )
        low, high = np.quantile((ours - theirs)[1:], [0.025, 0.975])
        yield [site.stem, f"{ours[0]:.3f}", f"{theirs[0]:.3f}", f"{low:+.3f} to {high:+.3f}"]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--rounds", type=int, default=0, help="instead of the default number")
    parser.add_argument("--segments", action="store_true", help="also compare for each lender")
    options = parser.parse_args()
    bench = Bench(options.data.resolve(), options.work.resolve())
    header = ["Data", "Figure", "Joint model", "Pooled trees", "Mean probability", "Rate", "Each"]
    rows = [compare(bench, name, options.seeds, options.rounds) for name in options.tables]
    print_table("The joint model and boosted trees on the pooled rows", header, rows)
    if options.segments:
        header = ["Lender", "Joint model", "Own trees", "95% interval of the difference"]
        print_table("AUC on each lender's own segment", header, segments(bench, options.seeds))


if __name__ == "__main__":
    main()
