import math
import tracemalloc

import numpy as np
import pytest

from contribution_service.scoring import ensemble
from contribution_service.scoring.quality import Answers, audited_score, basic_score
from contribution_service.screening import answer_statistics as statistics
from contribution_service.turns import InTurns
from fedcore import row_blocks
from fedcore.data import infer_schema
from fedcore.data.seed_set import load_seeds
from fedcore.exam_size import most_of_a_class
from fedcore.messages.schema import Column, Schema
from fedcore.messages.scoring import Finding
from fedcore.moments.feature_map import FeatureMap
from fedcore.moments.site import count_own_rows
from fedcore.samples import Samples
from fedcore.settings import TaskSettings


def answers(classes, each, knowledge, seed=0):
    labels = np.arange(classes * each) % classes
    logits = np.random.default_rng(seed).standard_normal((len(labels), classes), np.float32)
    logits[np.arange(len(labels)), labels] += knowledge
    return Answers(logits, labels)


def graded(seeds, generated):
    """The screen's answers, and the score of a site that holds half of the classes."""
    classes = seeds.logits.shape[1]
    shares = (np.arange(classes) % 2) / (classes // 2)
    scope = statistics.Scope.of(seeds.labels, shares)
    leads = statistics.leads_of_wrong_labels(statistics.probabilities(seeds.logits, scope), scope)
    members = ensemble.choose_members([ensemble.seed_result(*seeds)])
    labels = ensemble.soft_labels(members, [generated.logits])
    names = list(map(str, range(classes)))
    return leads, audited_score(Finding(site="a"), seeds, generated, labels, shares, names)


def test_blocks_do_not_change_the_results(monkeypatch):
    exam = answers(10, 20, 2), answers(10, 30, 2, seed=1)
    leads, score = graded(*exam)
    monkeypatch.setattr(row_blocks, "BLOCK_VALUES", 70)
    leads_by_blocks, by_blocks = graded(*exam)
    np.testing.assert_allclose(leads_by_blocks, leads, atol=1e-12)
    assert (by_blocks.quality, by_blocks.quality_low) == pytest.approx(
        (score.quality, score.quality_low), abs=1e-12
    )


def test_grading_holds_few_arrays_of_samples_by_classes():
    exam = answers(200, 10, 2), answers(200, 10, 2, seed=1)
    graded(answers(4, 10, 2), answers(4, 10, 2))  # so that imports are not counted
    tracemalloc.start()
    try:
        quality = graded(*exam)[1].quality
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert quality == pytest.approx(math.erf(1), abs=0.03)  # 2·AUC − 1 of normal scores
    assert peak < 9 * exam[0].logits.nbytes


def test_sure_guesses_among_many_classes_are_not_taken_for_wrong_labels():
    logits, labels = answers(1000, 1, 0)
    scope = statistics.Scope.of(labels, np.ones(1000))
    leads = statistics.leads_of_wrong_labels(statistics.probabilities(5 * logits, scope), scope)
    assert 0.2 < scope.mean(leads) < scope.sampling_error(leads, math.factorial(1000))


def test_the_allowance_for_chance_grows_smoothly_with_the_labellings():
    scope, values = statistics.Scope.of(np.arange(4000) % 2, np.ones(2)), np.arange(4000.0)
    allowed = np.array([scope.sampling_error(values, 10**power) for power in range(90, 105)])
    assert ((allowed[1:] / allowed[:-1] > 1) & (allowed[1:] / allowed[:-1] < 1.02)).all()


def test_the_few_generated_samples_of_many_classes_count():
    wrong, right = answers(1000, 1, -9), answers(1000, most_of_a_class(1000), 12)
    names = list(map(str, range(1000)))
    score = basic_score(Finding(site="a"), wrong, right, np.ones(1000) / 1000, names)
    assert score.quality == pytest.approx(1)


@pytest.mark.parametrize(("classes", "kept"), [(400, 10), (1000, 4)])
def test_the_seeds_of_many_classes_are_a_sample(tmp_path, classes, kept):
    labels = np.arange(10 * classes) % classes
    np.savez(tmp_path / "a.npz", images=np.zeros((len(labels), 1, 1), np.uint8), labels=labels)
    task = TaskSettings(seed_data=tmp_path / "a.npz")
    seeds = load_seeds(task, infer_schema(task.seed_data))[0]
    assert seeds.label_counts(classes) == [kept] * classes


def test_the_ensemble_and_the_jobs_at_once_shrink_with_many_classes():
    class Counting(list):
        def map(self, work, jobs):
            self.append(len(jobs))
            return [work(*job) for job in jobs]

    for classes, members, turns in [(10, 16, [5]), (1000, 8, [4, 1])]:
        results = [ensemble.SeedResult(0.5, 0.1, np.zeros(classes))] * 20
        assert len(ensemble.choose_members(results, 4000)) == members
        workers = InTurns(counting := Counting(), classes, seeds=4000, samples_per_class=200)
        assert workers.map(str, [(at,) for at in range(5)]) == list("01234")
        assert counting == turns


def test_a_small_class_whose_rows_are_alike_is_not_one_row_and_its_copies():
    random = np.random.default_rng(1)
    centres = random.normal(size=(1000, 10))

    def around(points, labels, deviation):
        return Samples(random.normal(points, deviation).astype(np.float32), labels)

    columns = [Column(name=str(at), type="number") for at in range(10)]
    schema = Schema(classes=list(map(str, range(1000))), columns=columns)
    labels = np.arange(4000) % 1000
    feature_map = FeatureMap.fit(schema, around(centres[labels], labels, 0.3), 1)
    labels = np.arange(600) % 30
    honest = around(centres[labels], labels, 0.3)
    assert count_own_rows(feature_map, honest).distinct > 570
    originals = np.arange(600) % 150
    padded = around(honest.features[originals], labels[originals], 0.01)
    assert count_own_rows(feature_map, padded).distinct == pytest.approx(150, rel=0.1)
