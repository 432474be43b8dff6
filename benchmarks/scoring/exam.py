"""The exam's worth: does it rank the same audit models as 6,000 real samples do?"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from scipy.stats import spearmanr

from benchmarks.harness import Bench, Case, Outcome, print_table
from benchmarks.scoring import mixed
from contribution_service.core import open_scorer
from fedcore.data import load_samples, open_dataset
from fedcore.messages.scoring import Scoring
from fedcore.models.store import ModelStore
from fedcore.samples import Array, concatenate
from fedcore.settings import SeedFile, Settings
from fedcore.training.batches import as_inputs
from fedmerit.simulation.split import RowsByClass, apportion
from gan_service.core import ExamGenerator

SMALL_SEED_SETS = 3


def rescore(outcome: Outcome, seed_file: Path, generated: int) -> tuple[Array, dict[str, float]]:
    """The kept audit models' qualities on another exam, and facts about its generated samples."""
    folder, schema = outcome.folder, outcome.folder.schema()
    base = folder.settings()
    settings: Settings = base.model_copy(
        update={
            "task": base.task.model_copy(
                update={"seed_data": [SeedFile(path=seed_file)], "test_data": None}
            ),
            "scoring": base.scoring.model_copy(update={"samples_per_class": generated}),
        }
    )
    models = ModelStore(mixed.kept(folder), durable=True)
    scoring = Scoring.model_validate_json((mixed.kept(folder) / "scoring.json").read_bytes())
    with TemporaryDirectory() as cache:
        writer = ExamGenerator(settings, schema, models, Path(cache))
        scores = open_scorer(settings, schema, models, writer).score(scoring)
    qualities = np.array([score.quality for score in scores.sites])
    if not generated:
        return qualities, {}
    drawn = concatenate([writer.samples(name) for name in schema.classes]).features
    seeds = load_samples(seed_file, schema).features
    usual = np.median(_nearest(seeds, seeds, itself=True))
    return qualities, {
        "fewest": min(entry.generated for entry in scores.exam),
        "to_seed": float(np.median(_nearest(drawn, seeds)) / usual),
        "closest": float(
            min(_nearest(drawn, seeds).min(), _nearest(drawn, drawn, itself=True).min()) / usual
        ),
    }


def _rank_correlation(one: Array, other: Array) -> float:
    return float(spearmanr(one, other).statistic)


def _nearest(samples: Array, among: Array, *, itself: bool = False) -> Array:
    ours, theirs = (as_inputs(part, torch.device("cpu")).flatten(1) for part in (samples, among))
    distances = torch.cdist(ours, theirs)
    if itself:
        distances.fill_diagonal_(torch.inf)
    return np.asarray(distances.amin(dim=1))


def measure(bench: Bench, case: Case) -> dict[str, float]:
    outcome = mixed.run(bench, case)
    saved = outcome.folder.root / "exam.json"
    if saved.exists():
        return dict(json.loads(saved.read_text()))
    task = outcome.folder.settings().task
    assert task.test_data
    truth, _ = rescore(outcome, task.test_data, 0)

    def agreement(seed_file: Path) -> tuple[float, float, dict[str, float]]:
        (alone, _), (both, facts) = (rescore(outcome, seed_file, count) for count in (0, 200))
        return _rank_correlation(truth, alone), _rank_correlation(truth, both), facts

    alone, both, facts = agreement(task.seed_data[0].path)
    seeds = open_dataset(task.seed_data[0].path, task.label)
    available = RowsByClass(seeds.labels, len(seeds.classes), np.random.default_rng(case.seed))
    small = []
    for number in range(SMALL_SEED_SETS):
        rows = available.remove(apportion(50, np.ones(len(seeds.classes))))
        small.append(
            agreement(
                seeds.write(rows, seeds.labels[rows], outcome.folder.root / f"fifty-{number}")
            )
        )
    result = facts | {
        "fewest": min(entry["fewest"] for entry in (facts, *(entry[2] for entry in small))),
        "alone": alone,
        "both": both,
        "small_alone": float(np.mean([entry[0] for entry in small])),
        "small_both": float(np.mean([entry[1] for entry in small])),
    }
    saved.write_text(json.dumps(result))
    return result


def report(bench: Bench, cases: list[Case]) -> None:
    header = [
        "Data",
        "200 seeds alone",
        "with generated",
        "50 seeds alone",
        "with generated",
        "Fewest generated in a class",
        "Usual distance to a seed",
        "Closest pair",
    ]
    rows = []
    for case in cases:
        found = measure(bench, case)
        ranks = (f"{found[key]:.3f}" for key in ("alone", "both", "small_alone", "small_both"))
        rows.append(
            [case, *ranks, found["fewest"], f"{found['to_seed']:.2f}", f"{found['closest']:.2f}"]
        )
    print_table("The exam's rank correlation with the score on 6,000 real samples", header, rows)
