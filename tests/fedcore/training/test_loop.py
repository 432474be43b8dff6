"""Each training setting, on a model small enough to follow on paper.

With a bias b alone and every label 0, the gradient of b[0] is softmax(b)[0] − 1: −1/2 at the start.
"""

import hmac
import math

import numpy as np
import pytest
import torch
from torch import nn

from coordinator.rounds.recipes import round_recipe
from fedcore.messages.schema import Schema
from fedcore.messages.tasks import Architecture, Federation, Recipe
from fedcore.models.state_dict import get_state
from fedcore.samples import Samples
from fedcore.settings.file import parse_settings
from fedcore.training.batches import plan_batches
from fedcore.training.device import seeded
from fedcore.training.loop import train
from fedcore.training.optimisers import KERNEL_DECAY, AdamW, Muon, Sgd
from participant.core import Site


class Bias(nn.Module):
    def __init__(self, start=0.0):
        super().__init__()
        self.bias = nn.Parameter(torch.full((2,), start))
        self.seen = []

    def forward(self, inputs):
        self.seen.append(inputs)
        return self.bias.expand(len(inputs), 2)


def rows(*labels):
    return Samples(np.arange(len(labels), dtype=np.float32)[:, None], np.array(labels))


def recipe(number=1, **training):
    """By way of the settings, so that a setting that never reaches a site is noticed."""
    plain = {"optimiser": "sgd", "learning_rate": 1, "momentum": 0, "balance_classes": False}
    document = {
        "task": {"seed_data": "x"},
        "training": plain | training,
        "scoring": {"rule": "none"},
    }
    settings = parse_settings(document, ".")
    return round_recipe(
        settings, rate=settings.training.learning_rate, number=number, samples=2, parameters=2
    )


def learned(recipe, labels=(0, 0), start=0.0):
    model = Bias(start)
    train(model, rows(*labels), 2, recipe, seed=0)
    return model.bias[0].item()


SECOND_STEP = 1 / (1 + math.e)  # from b = (1/2, −1/2)


@pytest.mark.parametrize(
    ("training", "expected"),
    [
        ({}, 0.5),
        ({"learning_rate": 0.1}, 0.05),
        ({"optimiser": "adam", "learning_rate": 0.1}, 0.1),
        ({"epochs": 0}, 0.0),
        ({"epochs": 2}, 0.5 + SECOND_STEP),
        ({"epochs": 2, "momentum": 0.9}, 0.5 + 0.9 * 0.5 + SECOND_STEP),
        ({"proximal_mu": 0.4}, 0.5),
        ({"epochs": 2, "proximal_mu": 0.4}, 0.5 + SECOND_STEP - 0.4 * 0.5),
    ],
    ids=str,
)
def test_a_setting_moves_the_bias_as_worked_out(training, expected):
    assert learned(recipe(**training)) == pytest.approx(expected, abs=1e-6)


def test_the_proximal_term_pulls_towards_the_start_and_weight_decay_towards_zero():
    assert learned(recipe(proximal_mu=0.4), start=2.0) == pytest.approx(2.5)
    assert learned(recipe(weight_decay=0.1), start=2.0) == pytest.approx(2.5 - 0.2)


def test_a_smaller_batch_takes_more_steps():
    assert learned(recipe(batch_size=2), [0] * 4) == pytest.approx(0.5 + SECOND_STEP)
    assert learned(recipe(batch_size=4), [0] * 4) == pytest.approx(0.5)


@pytest.mark.parametrize(("number", "share"), [(1, 1.0), (3, 0.75), (4, 0.5), (5, 0.25)])
def test_the_cosine_schedule_lowers_the_rate_over_the_rounds(number, share):
    assert learned(recipe(number, rounds=6, schedule="cosine")) == pytest.approx(0.5 * share)
    assert learned(recipe(number, rounds=6)) == pytest.approx(0.5)


def test_an_audits_rate_falls_with_each_step():
    audit = Recipe(optimiser="sgd", learning_rate=1, momentum=0, batch_size=2, steps=2)
    assert learned(audit) == pytest.approx(0.5 + SECOND_STEP / 2)


def test_balancing_keeps_the_sites_class_shares_out_of_the_model():
    labels = [0] * 7 + [1]
    assert learned(recipe(), labels) == pytest.approx(7 / 8 - 1 / 2)
    # The counts, each plus one, already give class 0 a probability of 8/10.
    assert learned(recipe(balance_classes=True), labels) == pytest.approx(7 / 8 - 8 / 10, abs=1e-6)


@pytest.mark.parametrize("rate", [1, 1e7, 1e25])
def test_an_update_is_shortened_to_its_bound_however_far_it_went(rate):
    bounded = recipe(learning_rate=rate).model_copy(update={"max_update_norm": 0.1})
    assert learned(bounded) == pytest.approx(0.1 / math.sqrt(2))


@pytest.mark.parametrize(
    ("augment", "places"),
    [(False, {(3, 1)}), (True, {(y, x) for y in (2, 3, 4) for x in (0, 1, 2, 5, 6, 7)})],
)
def test_augmenting_mirrors_images_and_moves_them_by_up_to_an_eighth(augment, places):
    images = np.zeros((300, 8, 8, 1), np.uint8)
    images[:, 3, 1] = 255
    model = Bias()
    train(model, Samples(images, np.zeros(300, int)), 2, recipe(augment=augment), seed=0)
    assert {(y, x) for _, _, y, x in (torch.cat(model.seen) > 0).nonzero().tolist()} == places


def test_shifting_moves_images_a_little_and_mirrors_none():
    images = np.zeros((300, 28, 28, 1), np.uint8)
    images[:, 9, 4] = 255
    model = Bias()
    train(model, Samples(images, np.zeros(300, int)), 2, recipe(augment="shift"), seed=0)
    places = {(y, x) for _, _, y, x in (torch.cat(model.seen) > 0).nonzero().tolist()}
    assert places == {(y, x) for y in range(7, 12) for x in range(2, 7)}


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (40, 2, 2, 2)])
def test_muon_steps_about_equally_far_in_a_kernels_strong_and_weak_directions(shape):
    with seeded(0):
        left, _, right = torch.linalg.svd(torch.randn(shape).flatten(1), full_matrices=False)
    kernel, bias = torch.ones(shape), torch.ones(2)
    optimiser = Muon([kernel, bias], rate=0.01, momentum=0.6, decay=2)
    kernel.grad = (left * torch.logspace(0, -1.3, 8) @ right).view(shape)
    bias.grad = torch.tensor([5.0, -0.1])
    optimiser.step()
    step = (1 - 0.01 * (2 + KERNEL_DECAY) - kernel).flatten(1) / 0.01
    lengths = (left.T @ step @ right.T).diag() / math.sqrt(max(step.shape))
    assert 0.6 < lengths.min() < lengths.max() < 1.3
    assert bias.tolist() == pytest.approx([0.97, 0.99])


def test_augmenting_leaves_tables_alone():
    model = Bias()
    train(model, rows(0, 1, 0), 2, recipe(augment=True), seed=0)
    assert sorted(model.seen[0].ravel().tolist()) == [0, 1, 2]


@pytest.mark.parametrize(("count", "batch_size"), [(1, 32), (3, 2), (33, 32), (65, 32)])
def test_batch_norm_never_meets_a_batch_of_one(count, batch_size):
    plan = recipe(batch_size=batch_size)
    batches = plan_batches(np.zeros(count, int), plan, np.random.default_rng(0))
    assert set(np.concatenate(batches)) == set(range(count))
    model = nn.Sequential(nn.Linear(1, 2), nn.BatchNorm1d(2))
    train(model, rows(*[0] * count), 2, plan, seed=0)
    assert model[1].num_batches_tracked == len(batches)


def test_dropout_follows_the_seed_and_leaves_torchs_generator_alone():
    def weights(seed):
        with seeded(0):
            model = nn.Sequential(nn.Linear(1, 50), nn.Dropout(), nn.Linear(50, 2))
        train(model, Samples(np.ones((2, 1), np.float32), np.zeros(2, int)), 2, recipe(), seed)
        return get_state(model)["0.weight"]

    before = torch.get_rng_state()
    assert np.array_equal(weights(1), weights(1))
    assert not np.array_equal(weights(1), weights(2))
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (AdamW, lambda each: torch.optim.AdamW(each, 0.1, (0.8, 0.999), weight_decay=0.01)),
        (Sgd, lambda each: torch.optim.SGD(each, 0.1, 0.8, weight_decay=0.01)),
    ],
)
def test_an_optimiser_follows_torchs_also_for_a_parameter_that_is_not_always_used(ours, theirs):
    def descend(make):
        always, sometimes = nn.Parameter(torch.ones(3)), nn.Parameter(torch.ones(2))
        optimiser = make([always, sometimes])
        for step in range(5):
            always.grad = sometimes.grad = None
            (always.square().sum() + (sometimes.exp().sum() if step % 2 else 0)).backward()
            optimiser.step()
        return torch.cat([always, sometimes]).tolist()

    assert descend(lambda each: ours(each, 0.1, 0.8, 0.01)) == pytest.approx(
        descend(theirs), abs=1e-5
    )


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_a_parameter_that_is_a_slice_trains_like_its_copy(optimiser):
    images = np.random.default_rng(0).integers(0, 256, (16, 3, 3, 1), np.uint8)
    recipe = Recipe(optimiser=optimiser, learning_rate=0.1, batch_size=4, steps=8)

    def trained(take):
        convolution = nn.Conv2d(3, 2, 3, bias=False)
        convolution.weight.data = take(torch.linspace(-1, 1, 54).view(2, 3, 3, 3)[:, :1])
        train(
            nn.Sequential(convolution, nn.Flatten()),
            Samples(images, np.arange(16) % 2),
            2,
            recipe,
            0,
        )
        return convolution.weight.flatten().tolist()

    assert trained(lambda part: part) == pytest.approx(trained(torch.clone), abs=1e-5)


def test_a_sites_mark_is_a_keyed_hash_of_what_it_trains_on(monkeypatch):
    monkeypatch.setattr("participant.core.HASHED_BYTES", 8)
    samples = rows(0, 1, 0, 1, 1)
    federation = Federation(data_schema=Schema(classes=["a", "b"]), architecture=Architecture())
    content = samples.features.tobytes() + samples.labels.tobytes()
    for secret in (b"one", b"another"):
        mark = Site("any", samples, federation, secret=secret, model=Bias()).claim().data_mark
        assert mark == hmac.digest(secret, b"data mark" + content, "sha256").hex()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("optimiser", [AdamW, Sgd])
def test_a_parameter_of_16_bits_trains(optimiser, dtype):
    parameter = nn.Parameter(torch.ones(64, dtype=dtype))
    descent = optimiser([parameter], 0.25, 0.9)
    parameter.sum().backward()
    descent.step()
    assert parameter.tolist() == pytest.approx([0.75] * 64, abs=0.01)
