"""The centre's time to score CIFAR-10 sites, GAN included: the audited rule against the basic."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from benchmarks.harness import Document, print_table, verdict
from benchmarks.speed.simulated import image_federation, new_parser, scratch
from contribution_service.core import LocalScorer
from fedcore.messages.scoring import ExamOrder, GanProgress, Scorer, Scores, Scoring
from fedcore.settings.file import parse_settings
from fedmerit.launch.prepare import prepared
from fedmerit.simulation import simulate
from gan_service.recipe import recipe_for

TARGET = 0.1


class Stopwatch:
    """Holds the GAN back until the sites are done, so that they take no cores from it."""

    gan = grading = 0.0
    generated = 0

    def observe(self, scorer: LocalScorer) -> Scorer:
        self._scorer = scorer
        return cast(Scorer, self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scorer, name)

    def prepare_exam(self, order: ExamOrder, on_progress: Callable[[GanProgress], None]) -> None:
        pass

    def score(self, scoring: Scoring) -> Scores:
        began = time.perf_counter()
        self._scorer.prepare_exam(scoring.exam, lambda progress: None)
        self.gan = time.perf_counter() - began
        scores = self._scorer.score(scoring)
        self.grading = time.perf_counter() - began - self.gan
        self.generated = sum(entry.generated for entry in scores.exam)
        return scores

    @property
    def total(self) -> float:
        return self.gan + self.grading


def measure(document: Document, work: Path) -> Stopwatch:
    watch = Stopwatch()
    with scratch(work) as out, prepared(parse_settings(document, work), Path(out)) as folder:
        simulate(folder, observe=watch.observe)
    return watch


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--sites", type=int, default=60)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3, help="the last of which is scored")
    parser.add_argument(
        "--shrink", type=int, default=1, help="divide the steps of GANs and audits, for a trial"
    )
    options = parser.parse_args()

    watches = {}
    for rule in ("basic", "audited"):
        document = image_federation(options.data, options.sites, options.samples, options.rounds)
        document["scoring"]["rule"] = rule
        if options.shrink > 1:
            settings = parse_settings(document, options.work)
            document["gan"] = {"steps": recipe_for(settings).steps // options.shrink}
            document["scoring"]["audit_steps"] = max(
                10, settings.scoring.audit_steps // options.shrink
            )
        watches[rule] = measure(document, options.work)
    ratio = watches["audited"].total / watches["basic"].total
    outcome = {
        "basic": ["", ""],
        "audited": [f"{ratio:.3f}", f"≤ {TARGET}: {verdict(ratio <= TARGET)}"],
    }
    print_table(
        f"The centre's seconds to score {options.sites} CIFAR-10 sites"
        + f", with 1/{options.shrink} of the steps" * (options.shrink > 1),
        ["Rule", "Generated samples", "GAN", "Grading", "Both", "Ratio", "Target"],
        [
            [
                rule,
                f"{watch.generated:,}",
                *(f"{part:.1f}" for part in (watch.gan, watch.grading, watch.total)),
                *outcome[rule],
            ]
            for rule, watch in watches.items()
        ],
    )


if __name__ == "__main__":
    main()
