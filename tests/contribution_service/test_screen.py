"""Forgeries that no rehearsed behaviour makes, beside real training."""

import numpy as np
import pytest

from contribution_service.core import open_scorer
from contribution_service.screening.answer_statistics import variance_ratio
from fedcore.data import infer_schema, load_samples
from fedcore.messages.scoring import Screening, Submission
from fedcore.messages.tasks import Recipe, Task, TaskId
from fedcore.models.store import ModelStore
from fedcore.samples import Samples
from fedcore.settings import Settings
from fedmerit.demo.customers import write_customers
from participant.core import Site


class Lab:
    def __init__(self, folder, table, optimiser):
        write_customers(folder / "seed.csv", 200, seed=5)
        settings = Settings(task={"seed_data": folder / "seed.csv", "label": "tier"})
        schema = infer_schema([folder / "seed.csv"], label="tier")
        self.federation, self.data = settings.federation(schema), load_samples(table, schema)
        self.models = ModelStore(folder / "models")
        self.scorer = open_scorer(settings, schema, self.models, gan=None)
        self.recipe = Recipe(
            optimiser=optimiser,
            learning_rate={"adam": 0.003, "sgd": 0.03}[optimiser],
            batch_size=32,
            epochs=1,
        )
        self.older = self.train(
            self.models.read(self.scorer.draw_model(1, for_audit=False)[0]), 0, 3000
        )
        self.joint = self.train(self.older, 3000, 1000)
        self.honest = self.train(self.joint, 4000, 1000)
        self.random = np.random.default_rng(0)

    def train(self, start, first, count, relabel=lambda labels: labels, seed=0):
        part = self.data.take(np.arange(first, first + count))
        samples = Samples(part.features, relabel(part.labels))
        site = Site("any", samples, self.federation, secret=b"any")
        return site.perform(
            Task(id=TaskId(round=1, kind="train"), start_model="", seed=seed, recipe=self.recipe),
            start,
        )

    def each(self, make):
        return {name: make(name).astype(np.float32) for name in self.joint}

    def noise(self, name, share=1.0):
        size = (self.honest[name] - self.joint[name]).std()
        return share * size * self.random.laplace(size=self.joint[name].shape)

    def screen(self, *uploads, start=None, **fields):
        submissions = [
            Submission(
                site=str(i),
                model=self.models.add(upload),
                label_counts=[1, 1, 1],
                credited_samples=1000,
                **fields,
            )
            for i, upload in enumerate(uploads)
        ]
        start, previous = (self.models.add(model) for model in (start or self.joint, self.older))
        return self.scorer.screen(
            Screening(start_model=start, previous_model=previous, submissions=submissions)
        )


@pytest.fixture(scope="module", params=["adam", "sgd"])
def lab(request, tmp_path_factory, customer_table):
    return Lab(tmp_path_factory.mktemp("screen"), customer_table, request.param)


def test_honest_updates_of_any_size_pass_and_are_no_copies(lab):
    uploads = [
        lab.train(lab.joint, 5000 + 50 * i, count, seed=i)
        for i, count in enumerate([1, 3, 20, 20, 500, 5000, 5000])
    ]
    assert {(found.fault, found.copy_group) for found in lab.screen(*uploads)} == {("none", "")}


FORGERIES = {
    "heavy-tailed noise": ("noise", lambda lab, n: lab.joint[n] + lab.noise(n)),
    "noise in proportion": (
        "noise",
        lambda lab, n: lab.joint[n] * lab.random.normal(1, 0.02, lab.joint[n].shape),
    ),
    "decay alone": ("noise", lambda lab, n: 0.99 * lab.joint[n]),
    "an older joint model": ("replay", lambda lab, n: lab.older[n]),
    "a noisy half step": (
        "replay",
        lambda lab, n: 1.5 * lab.joint[n] - 0.5 * lab.older[n] + lab.noise(n, 0.3),
    ),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_forgeries(lab, name):
    fault, make = FORGERIES[name]
    assert lab.screen(lab.each(lambda tensor: make(lab, tensor)))[0].fault == fault


@pytest.mark.parametrize(("factor", "noise"), [(1, 0), (0.5, 0), (1, 0.3)])
def test_copies_are_grouped_with_their_source_alone(lab, factor, noise):
    copy = lab.each(
        lambda n: lab.joint[n] + factor * (lab.honest[n] - lab.joint[n]) + lab.noise(n, noise)
    )
    found = lab.screen(lab.train(lab.joint, 6000, 1000), lab.honest, copy)
    assert [(each.fault, each.copy_group) for each in found] == [
        ("none", ""),
        ("none", "1"),
        ("none", "1"),
    ]


def test_a_site_that_trained_once_cannot_send_that_work_again(lab):
    sketch = lab.screen(lab.honest)[0].sketch
    later = lab.train(lab.joint, 7000, 1000)
    same_update = lab.each(lambda n: later[n] + lab.honest[n] - lab.joint[n])
    found = lab.screen(
        lab.honest,
        same_update,
        lab.train(later, 4000, 1000, seed=1),
        start=later,
        previous_sketch=sketch,
    )
    assert [each.fault for each in found] == ["replay", "replay", "none"]


def test_the_bound_is_exact(lab):
    norm = lab.screen(lab.honest)[0].update_norm
    assert lab.screen(lab.honest, max_update_norm=norm)[0].fault == "none"
    assert lab.screen(lab.honest, max_update_norm=0.9 * norm)[0].fault == "oversized"


@pytest.mark.parametrize(
    ("count", "past", "fault"),
    [
        (2000, {"proven_quality": 0.75}, "harmful"),
        (300, {"did_harm": True}, "harmful"),
        (300, {}, "none"),
    ],
)
def test_a_sites_past_decides_what_a_dent_in_the_model_means(lab, count, past, fault):
    turned = lab.train(lab.joint, 4000, count, lambda labels: 2 - labels)
    assert [found.fault for found in lab.screen(turned, lab.honest, **past)] == [fault, "none"]


def test_noisy_labels_are_not_harmful(lab):
    def noisy(labels):
        guesses = lab.random.integers(0, 3, len(labels))
        return np.where(np.arange(len(labels)) % 5 < 3, guesses, labels)

    upload = lab.train(lab.joint, 4000, 2000, noisy)
    assert lab.screen(upload, proven_quality=0.7)[0].fault == "none"


def test_a_reversed_update_is_harmful(lab):
    fresh = lab.models.read(lab.scorer.draw_model(2, for_audit=False)[0])
    trained = lab.train(fresh, 0, 1000)
    found = lab.screen(lab.each(lambda n: 2 * fresh[n] - trained[n]), trained, start=fresh)
    assert [each.fault for each in found] == ["harmful", "none"]


def test_batch_norm_statistics_may_drift_but_not_explode():
    def layer(mean, variance):
        return {
            "norm.running_mean": np.array([mean, 0.0]),
            "norm.running_var": np.array([variance, 1.0]),
        }

    found = [
        variance_ratio(layer(*pair), layer(0, 1)) > 20
        for pair in [(3, 9), (0, 1e-9), (0, 40), (7, 1)]
    ]
    assert found == [False, False, True, True]
