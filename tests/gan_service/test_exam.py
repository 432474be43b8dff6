import numpy as np
import pytest

from contribution_service.scoring.skill import accuracies
from fedcore.data import infer_schema, load_samples
from fedcore.messages.scoring import ExamOrder
from fedcore.messages.tasks import Architecture, Recipe
from fedcore.models.networks import build_classifier
from fedcore.models.state_dict import get_state
from fedcore.models.store import ModelStore
from fedcore.samples import concatenate
from fedcore.settings import Settings
from fedcore.training.device import seeded
from fedcore.training.loop import predict_logits, train
from fedmerit.demo.customers import write_customers
from gan_service.core import ExamGenerator
from gan_service.reservoir import Originals


class Centre:
    def __init__(self, seed_file, label="", **sections):
        self.schema = infer_schema([seed_file], label=label)
        self.seeds = load_samples(seed_file, self.schema)
        self.settings = Settings(task={"seed_data": seed_file}, **sections)
        self.models = ModelStore(seed_file.parent / "models")
        with seeded(0):
            self.joint = build_classifier(self.schema, Architecture())
        recipe = Recipe(optimiser="adam", learning_rate=0.002, batch_size=16, steps=40)
        train(self.joint, self.seeds, len(self.schema.classes), recipe, 0)
        self.model = self.models.add(get_state(self.joint))

    def exam(self, cache, seed=0):
        generator = ExamGenerator(self.settings, self.schema, self.models, cache)
        self.progress = list(generator.train(ExamOrder(joint_model=self.model, seed=seed)))
        return concatenate([generator.samples(name) for name in self.schema.classes])


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    write_customers(path := tmp_path_factory.mktemp("gan") / "seed.csv", 200)
    return Centre(path, "tier", gan={"steps": 60})


def test_table_rows_fill_every_class_are_new_and_keep_their_types(centre, tmp_path):
    exam, seeds = centre.exam(tmp_path), centre.seeds.features
    assert centre.progress[-1].sample_counts == [200, 200, 200]
    assert len(np.unique(concatenate([exam, centre.seeds]).features, axis=0)) == 600 + 200
    for block in centre.schema.blocks():
        made, real = (
            rows[:, block.start : block.start + block.width] for rows in (exam.features, seeds)
        )
        if block.kind == "choice":
            assert np.isin(made, [0, 1]).all() and (made.sum(axis=1) == 1).all()
        else:
            assert real.min() <= made.min() and made.max() <= real.max()


def test_samples_are_of_their_class_and_no_easier_than_real_ones(centre, tmp_path):
    write_customers(tmp_path / "more.csv", 3000)
    on_generated, on_real = (
        accuracies(predict_logits(centre.joint, part.features), part.labels).mean()
        for part in (centre.exam(tmp_path), load_samples(tmp_path / "more.csv", centre.schema))
    )
    assert on_real - 0.15 < on_generated < on_real + 0.05


def test_an_exam_depends_on_its_order_alone_and_survives_a_restart(centre, tmp_path):
    first, again, other = (
        centre.exam(tmp_path / name, seed) for name, seed in [("a", 1), ("b", 1), ("c", 2)]
    )
    assert np.array_equal(first.features, again.features)
    assert not np.array_equal(first.features, other.features)
    assert np.array_equal(centre.exam(tmp_path / "a", 1).features, first.features)
    assert len(centre.progress) == 1


@pytest.mark.parametrize(("rule", "shape"), [("audited", (12, 20, 1)), ("basic", (40, 40, 3))])
def test_images_have_the_size_of_the_seeds(tmp_path, rule, shape):
    labels = np.arange(16) % 2
    images = (
        np.random.default_rng(0).integers(0, 120, (16, *shape)) + 120 * labels[:, None, None, None]
    )
    np.savez(
        tmp_path / "seed.npz",
        images=images.astype(np.uint8),
        labels=labels,
        classes=["dark", "light"],
    )
    gan = {"steps": 5, "width": 4, "distance_threshold": 2}
    exam = Centre(
        tmp_path / "seed.npz", gan=gan, scoring={"rule": rule, "samples_per_class": 4}
    ).exam(tmp_path)
    assert exam.features.dtype == np.uint8 and exam.features.shape[1:] == shape and len(exam) >= 4


def test_the_distance_threshold_holds_back_doubtful_samples(tmp_path):
    write_customers(tmp_path / "seed.csv", 100)
    centre = Centre(
        tmp_path / "seed.csv", "tier", gan={"steps": 20, "norm": "max", "distance_threshold": 0.2}
    )
    odds = np.exp(predict_logits(centre.joint, centre.exam(tmp_path).features))
    assert (odds.max(axis=1) / odds.sum(axis=1)).min() > 0.8


def test_near_copies_are_removed():
    seeds, candidates = (
        np.array(values, np.float32)[:, None] for values in ([0, 10, 20], [0.5, 5, 5.5, 7])
    )
    assert Originals(seeds).without_copies(candidates).ravel().tolist() == [5, 7]
