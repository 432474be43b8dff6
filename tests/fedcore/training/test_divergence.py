from pathlib import Path

import numpy as np
import pytest
import torch

import fedmerit.demo
from fedcore.data import infer_schema, load_samples
from fedcore.messages.tasks import Architecture, Recipe
from fedcore.models.networks import blank_classifier
from fedcore.training.divergence import DivergenceWatch
from fedcore.training.loop import train


@pytest.fixture(scope="module", params=["table", "images"])
def data(request, customer_table):
    images = Path(fedmerit.demo.__file__).with_name("fashion.npz")
    path, label = (customer_table, "tier") if request.param == "table" else (images, "")
    schema = infer_schema([path], label=label)
    return schema, load_samples(path, schema)


def diverges(data, optimiser, rate, rows=96, change=lambda model: None):
    (schema, samples), watch = data, DivergenceWatch()
    samples, model = samples.take(np.arange(rows)), blank_classifier(schema, Architecture())
    with torch.no_grad():
        change(model)
    recipe = Recipe(optimiser=optimiser, learning_rate=rate, batch_size=32, epochs=1)
    train(model, samples, len(schema.classes), recipe, 0, watch.note)
    return watch.has_diverged(model, samples)


@pytest.mark.parametrize("rows", [30, 96], ids=["one step", "three steps"])
def test_a_rate_that_ruins_the_model_is_told_from_one_that_is_only_high(data, rows):
    assert diverges(data, "adam", 1, rows) and diverges(data, "sgd", 500, rows)
    assert not diverges(data, "adam", 0.03, rows) and not diverges(data, "sgd", 0.1, rows)


def test_a_site_of_one_sample_does_not_diverge(data):
    assert not diverges(data, "adam", 0.003, rows=1)


@pytest.mark.parametrize(
    "ruin",
    [lambda model: model[-1].weight.mul_(1e30), lambda model: model[-3].bias.fill_(-1e3)],
    ids=["exploded", "dead"],
)
def test_a_model_that_came_ruined_is_no_sign_of_the_rate(data, ruin):
    assert not diverges(data, "adam", 0.003, change=ruin)


def test_a_model_whose_units_die_has_diverged_though_its_loss_is_low(data):
    def kill(layer, inputs, outputs):
        layer.bias.data.fill_(-1e3)

    assert diverges(data, "adam", 0.003, change=lambda model: model[-3].register_forward_hook(kill))
