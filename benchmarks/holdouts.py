"""python -m benchmarks.holdouts DATA: long runs, lying sites and gains, on the lenders."""

import tomllib
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import fedmerit
from benchmarks.harness import Bench, Document, Outcome, print_table
from benchmarks.table_model import SEGMENTS, TABLES, files_of, labels_of, read
from coordinator.holdouts.best_round import is_ahead, is_clearly_ahead
from coordinator.store.records import Round
from fedcore.data import load_samples
from fedcore.evaluation.sums import log_losses
from fedcore.holdout.split import split_off
from participant.gain_files import GainFiles

SHORT, LONG = 20, 100
# How good a site says each round's model is, from 0 to 1.
LIES: dict[str, Callable[[int], float]] = {
    "The first round is best": lambda number: 1 / number,
    "The last round is best": lambda number: number / LONG,
}


def play(bench: Bench, seed: int, rounds: int, **training: object) -> Outcome:
    """Test data steers nothing. It is there to give each round's true figure."""
    files, gain = files_of(bench, "lenders", seed), rounds == SHORT
    document: Document = {
        "task": {"label": "Y", "seed_data": files.seeds, "test_data": files.test},
        "training": {"random_seed": seed, "rounds": rounds} | training,
        "scoring": {"rule": "none"},
        "sites": [
            {"name": path.stem, "data": path, "measure_gain": gain, "share_gain": gain}
            for path in files.sites
        ],
    }
    return bench.run("-".join(map(str, ["holdouts", seed, rounds, *training.values()])), document)


def true_auc(record: Round) -> float:
    assert record.measurement.figures and record.measurement.figures.auc
    return record.measurement.figures.auc


def kept_auc(outcome: Outcome) -> float:
    return true_auc(outcome.rounds()[outcome.report.model.round - 1])


def kept_despite(rounds: Sequence[Round], liar: str, lie: Callable[[int], float]) -> Round:
    """Sums change no model, so a stored run can be judged again with one site's replaced."""
    judged = []
    for record in rounds:
        assert record.holdout
        sites, wrong = record.holdout.sites, 1 - lie(record.number)
        said = {"errors": round(wrong * sites[liar].samples), "log_loss": 30 * wrong}
        judged.append(sites | {liar: sites[liar].model_copy(update=said)})
    best = 0
    for at, latest in enumerate(judged):
        best = best if is_ahead(judged[best], latest) else at
    return rounds[best if is_clearly_ahead(judged[best], judged[-1], len(rounds) - 1) else -1]


def lengths(bench: Bench, seeds: Sequence[int], training: Document) -> Iterator[list[object]]:
    def row(name: str, figures: Sequence[float]) -> list[object]:
        return [name, f"{np.mean(figures):.4f}", " ".join(f"{one:.4f}" for one in figures)]

    short, long = ([play(bench, seed, n, **training) for seed in seeds] for n in (SHORT, LONG))
    records = [outcome.rounds() for outcome in long]
    yield row(f"{SHORT} rounds", list(map(kept_auc, short)))
    yield row(f"{LONG} rounds", list(map(kept_auc, long)))
    yield row(f"{LONG} rounds, the last model", [true_auc(rounds[-1]) for rounds in records])
    for name, lie in LIES.items():
        by_liar = [
            [true_auc(kept_despite(rounds, liar, lie)) for rounds in records] for liar in SEGMENTS
        ]
        yield row(f"The worst liar: {name.lower()}", min(by_liar, key=sum))


def gains(bench: Bench, seeds: Sequence[int], training: Document) -> Iterator[list[object]]:
    runs = [play(bench, seed, SHORT, **training) for seed in seeds]
    files = files_of(bench, "lenders", seeds[0])
    test = read(files.test)
    labels = labels_of(test, TABLES["lenders"])

    def losses(model: Path) -> np.ndarray:
        return log_losses(fedmerit.load_model(model).predict(files.test).probabilities, labels)

    for path in files.sites:
        segment = SEGMENTS[path.stem](test["X1"].to_numpy(), test["X5"].to_numpy())
        aucs, changes = [], []
        for seed, run in zip(seeds, runs, strict=True):
            auc = run.report.gains[path.stem].headline[1]
            aucs.append([auc.joint, auc.alone, _trees(run, path, seed), (auc.high - auc.low) / 2])
            if (copy := GainFiles(run.folder.results_of(path.stem)).fine_tuned_file).exists():
                changes.append((losses(copy) - losses(run.folder.model_file))[segment].mean())
        means = [f"{mean:.3f}" for mean in np.mean(aucs, axis=0)]
        yield [path.stem, *means, " ".join(f"{change:+.4f}" for change in changes) or "None kept"]


def _trees(run: Outcome, path: Path, seed: int) -> float:
    """The AUC on a site's holdout of boosted trees on its other rows."""
    samples = load_samples(path, schema := run.folder.schema())
    size = run.folder.settings().federation(schema).holdout_size(len(samples))
    training, holdout = split_off(samples, size)
    trees = HistGradientBoostingClassifier(early_stopping=True, random_state=seed)
    trees.fit(training.features[:], training.labels)
    return float(roc_auc_score(holdout.labels, trees.predict_proba(holdout.features[:])[:, 1]))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--set", default="", help="keys of [training], such as 'input_lasso=0'")
    options = parser.parse_args()
    bench = Bench(options.data.resolve(), options.work.resolve())
    training = tomllib.loads("\n".join(options.set.split()))
    print_table("Test AUC", ["Run", "Mean", "Each"], lengths(bench, options.seeds, training))
    header = ["Site", "Joint", "Alone", "Own trees", "Margin", "Fine-tuned less joint log loss"]
    print_table("AUC on each site's holdout", header, gains(bench, options.seeds, training))


if __name__ == "__main__":
    main()
