"""Sixteen honest sites that differ in size, label noise and class mix."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any, cast

from benchmarks.harness import Bench, Case, Document, Outcome
from contribution_service.core import LocalScorer
from fedcore.messages.scoring import Scorer, Scores, Scoring
from fedcore.system.run_folder import RunFolder

ROUNDS = 6
HELD_OUT = {"bank": 1000}


def groups(case: Case) -> list[Document]:
    size, classes = case.source.site_size, case.source.classes
    sizes = {
        "size-0.06": 0.06,
        "size-0.12": 0.12,
        "size-0.25": 0.25,
        "size-0.5": 0.5,
        "size-1": 1,
        "size-2.5": 2.5,
        "size-5": 5,
    }
    # With two classes, half the labels wrong is no information at all.
    noises = [0.1, 0.2, 0.3, 0.4, 0.5] if classes > 2 else [0.05, 0.1, 0.15, 0.2, 0.3]
    return [
        *({"name": name, "samples": round(factor * size)} for name, factor in sizes.items()),
        *({"name": f"wrong-{share}", "samples": size, "wrong_labels": share} for share in noises),
        {"name": "half-the-classes", "samples": size, "classes": (classes + 1) // 2},
        {"name": "two-classes", "samples": size // 2, "classes": 2},
        {"name": "dirichlet-1", "samples": size, "dirichlet": 1.0},
        {"name": "dirichlet-0.5", "samples": size, "dirichlet": 0.5},
    ]


def document(bench: Bench, case: Case, rule: str = "audited") -> Document:
    return bench.document(
        case, groups(case), rounds=ROUNDS, test_samples=HELD_OUT.get(case.data, 6000), rule=rule
    )


def run(bench: Bench, case: Case) -> Outcome:
    return run_and_keep(bench, f"mixed-{case}", document(bench, case))


def run_and_keep(bench: Bench, name: str, settings: Document) -> Outcome:
    """The last audit's request and models are kept in the run's folder, under `kept`."""
    return bench.run(name, settings, observe=partial(_keeping, RunFolder(bench.work / name)))


def kept(folder: RunFolder) -> Path:
    return folder.root / "kept"


def _keeping(folder: RunFolder, scorer: LocalScorer) -> Scorer:
    class Keeper:
        def __getattr__(self, name: str) -> Any:
            return getattr(scorer, name)

        def score(self, scoring: Scoring) -> Scores:
            shutil.rmtree(kept(folder), ignore_errors=True)
            shutil.copytree(folder.models, kept(folder))
            request = scoring.model_dump_json(exclude={"valuing"})  # only the exam is repeated
            (kept(folder) / "scoring.json").write_text(request)
            return scorer.score(scoring)

    return cast(Scorer, Keeper())
