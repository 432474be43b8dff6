"""The exam's worth: does it give audit models the qualities that 6,000 real samples do?"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import spearmanr

from benchmarks.harness import Bench, Case, Outcome, print_table
from benchmarks.scoring import mixed
from contribution_service.core import ExamSource, open_scorer
from contribution_service.scoring.quality import FEWEST_GENERATED
from fedcore.data import load_samples, open_dataset
from fedcore.messages.scoring import ExamOrder, GanProgress, Scores, Scoring
from fedcore.models.store import ModelStore
from fedcore.samples import Array, Samples
from fedcore.settings import SeedFile
from fedmerit.simulation.shuffled_rows import RowsByClass, apportion
from gan_service.core import ExamGenerator

FEW_SEEDS = 50
SMALL_SEED_SETS = 4
LENDERS = ("big", "prime", "senior", "subprime", "youth")
LENDER_SEED_FILES = 5
# The seeds alone; the ensemble's labels on the seeds themselves; and the whole exam.
EXAMS = ("seeds", "ensemble", "generator")


class SeedsAsGenerated:
    """Serves the seeds in place of generated samples, to show what the generator itself adds."""

    def __init__(self, seeds: Samples, classes: list[str]) -> None:
        self._seeds, self._classes = seeds, classes

    def train(self, order: ExamOrder) -> Iterator[GanProgress]:
        yield GanProgress(step=0, steps=0)

    def samples(self, class_name: str, order: ExamOrder | None = None) -> Samples:
        rows = np.flatnonzero(self._seeds.labels == self._classes.index(class_name))
        return self._seeds.take(rows.repeat(-(-FEWEST_GENERATED // len(rows))))


def rescore(outcome: Outcome, seed_file: Path, exam: str) -> Array:
    """The kept audit models on another exam, as three rows: quality, and its interval's ends."""
    saved = outcome.folder.root / f"exam-{seed_file.stem}-{exam}.json"
    if not saved.exists():
        saved.write_text(_scores(outcome, seed_file, exam).model_dump_json())
    sites = Scores.model_validate_json(saved.read_bytes()).sites
    return np.array([(site.quality, site.quality_low, site.quality_high) for site in sites]).T


def _scores(outcome: Outcome, seed_file: Path, exam: str) -> Scores:
    folder, schema = outcome.folder, outcome.folder.schema()
    base = folder.settings()
    task = base.task.model_copy(update={"seed_data": [SeedFile(path=seed_file)], "test_data": None})
    scoring = base.scoring.model_copy(update={"samples_per_class": 0} if exam == "seeds" else {})
    settings = base.model_copy(update={"task": task, "scoring": scoring})
    models = ModelStore(mixed.kept(folder), durable=True)
    with TemporaryDirectory() as cache:
        source: ExamSource = ExamGenerator(settings, schema, models, Path(cache))
        if exam == "ensemble":
            source = SeedsAsGenerated(load_samples(seed_file, schema), schema.classes)
        return open_scorer(settings, schema, models, source).score(_request(outcome))


def _request(outcome: Outcome) -> Scoring:
    return Scoring.model_validate_json((mixed.kept(outcome.folder) / "scoring.json").read_bytes())


def _truth(outcome: Outcome) -> Array:
    test_data = outcome.folder.settings().task.test_data
    assert test_data
    return np.asarray(rescore(outcome, test_data.path, "seeds")[0])


def _small_seed_files(outcome: Outcome, random_seed: int) -> Iterator[Path]:
    """Parts of the run's seed set, with no sample in two of them."""
    task = outcome.folder.settings().task
    seeds = open_dataset(task.seed_data[0].path, task.label)
    classes = len(seeds.classes)
    available = RowsByClass(seeds.labels, classes, np.random.default_rng(random_seed))
    for number in range(SMALL_SEED_SETS):
        rows = available.remove(apportion(FEW_SEEDS, available.sizes))
        yield seeds.write(rows, seeds.labels[rows], outcome.folder.root / f"few-{number}")


def _agreement(truth: Array, results: Sequence[Array]) -> list[str]:
    """The mean error, and how many intervals cover the truth."""
    quality, low, high = np.stack(results, axis=1)
    covered = (low <= truth) & (truth <= high)
    return [f"{(quality - truth).mean():+.3f}", f"{covered.sum()} of {covered.size}"]


def _row(outcome: Outcome, seed_files: Sequence[Path]) -> list[str]:
    truth = _truth(outcome)
    found = {exam: [rescore(outcome, file, exam) for file in seed_files] for exam in EXAMS}
    ranks = (
        np.mean([spearmanr(truth, quality).statistic for quality, _, _ in results])
        for results in found.values()
    )
    return [*(f"{rank:.3f}" for rank in ranks), *_agreement(truth, found["generator"])]


def report_lenders(bench: Bench) -> None:
    files = bench.data / "lenders"
    seed_files = [files / f"seed-{number + 1}.csv" for number in range(LENDER_SEED_FILES)]
    document = {
        "task": {"label": "Y", "seed_data": seed_files[0], "test_data": files / "test.csv"},
        "training": {"rounds": mixed.ROUNDS, "random_seed": 1},
        "sites": [{"name": name, "data": files / f"{name}.csv"} for name in LENDERS],
    }
    outcome = mixed.run_and_keep(bench, "exam-lenders", document)
    truth = _truth(outcome)
    results = np.stack([rescore(outcome, file, "generator") for file in seed_files])
    rows = [
        [
            entry.site,
            f"{truth[place]:.2f}",
            ", ".join(f"{quality:.2f}" for quality in results[:, 0, place]),
            *_agreement(truth[place], list(results[:, :, place])),
        ]
        for place, entry in enumerate(_request(outcome).submissions)
    ]
    header = ["Lender", "On test rows", "With each seed file", "Mean error", "Intervals that cover"]
    print_table("The lenders' qualities", header, rows)


def report(bench: Bench, cases: list[Case]) -> None:
    credit = [Case("credit", case.seed) for case in cases if case.data == "customers"]
    rows = []
    for case in sorted(cases + credit):
        outcome = mixed.run(bench, case)
        whole = outcome.folder.settings().task.seed_data[0].path
        few = list(_small_seed_files(outcome, case.seed))
        rows.append([case, sum(one.seeds for one in outcome.report.exam), *_row(outcome, [whole])])
        rows.append([case, FEW_SEEDS, *_row(outcome, few)])
    header = [
        "Data",
        "Seeds",
        "Rank correlation: seeds alone",
        "with the ensemble's labels",
        "and generated samples",
        "Mean error",
        "Intervals that cover",
    ]
    print_table("Qualities against those on 6,000 real samples", header, rows)
    if credit:
        report_lenders(bench)
