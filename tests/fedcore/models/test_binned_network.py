import numpy as np
import torch

from fedcore.messages.schema import Column, Schema
from fedcore.messages.tasks import Architecture, Recipe
from fedcore.models.networks import blank_classifier
from fedcore.samples import Samples
from fedcore.training.loop import predict_logits, train


def network(*types):
    columns = [Column(name=str(at), type=kind) for at, kind in enumerate(types)]
    return blank_classifier(
        Schema(classes=["a", "b"], columns=columns), Architecture(name="binned")
    )


def test_it_learns_a_narrow_band_and_silences_the_other_columns():
    rows = np.random.default_rng(0).standard_normal((2000, 6)).astype(np.float32)
    labels = (np.abs(rows[:, 0] - 1) < 0.3).astype(np.int64)
    model = network(*["number"] * 6)
    recipe = Recipe(optimiser="adam", learning_rate=0.01, batch_size=64, epochs=15, input_lasso=0.1)
    train(model, Samples(rows[:1000], labels[:1000]), 2, recipe, 0)
    assert np.mean(predict_logits(model, rows[1000:]).argmax(axis=1) == labels[1000:]) > 0.95
    by_column = model.hidden.weight.detach()[:, 6:].norm(dim=0).view(6, -1).amax(dim=1)
    assert by_column[1:].max() < by_column[0] / 5


def test_it_takes_tables_with_no_numbers_or_thousands():
    assert network("category")(torch.ones(2, 1)).shape == (2, 2)
    assert network(*["number"] * 5000).hidden.in_features == 10_000


def test_the_lasso_spares_a_category_that_the_site_lacks():
    model = network("category", "category")
    before = model.hidden.weight.detach().clone()
    samples = Samples(np.tile(np.float32([1, 0]), (64, 1)), np.arange(64) % 2)
    recipe = Recipe(optimiser="adam", learning_rate=0.01, batch_size=8, epochs=2, input_lasso=9)
    train(model, samples, 2, recipe, 0)
    assert torch.equal(model.hidden.weight[:, 1], before[:, 1])
    assert model.hidden.weight[:, 0].norm() < before[:, 0].norm()
