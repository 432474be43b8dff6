from dataclasses import replace

import pytest
import torch

from fedcore.settings import Settings
from gan_service import losses
from gan_service.images import ImageDiscriminator, ImageGenerator
from gan_service.recipe import recipe_for


def recipe(**gan):
    return recipe_for(Settings(task={"seed_data": "seed.npz"}, scoring={"rule": "basic"}, gan=gan))


@pytest.mark.parametrize(("norm", "distance"), [("l1", 0.6), ("l2", 0.14**0.5), ("max", 0.3)])
def test_the_distance_to_the_nearest_one_hot_vector(norm, distance):
    nearest, found = losses.nearest_class(
        torch.tensor([[0.2, 0.7, 0.1]]).log(), recipe(norm=norm).norm
    )
    assert (nearest.item(), found.item()) == (1, pytest.approx(distance))


def test_the_discriminators_targets():
    chosen, distance = recipe(alpha=0.5, beta=0.9, gamma=0.25), torch.tensor([0.0, 0.4])
    assert losses.real_targets(distance, chosen).tolist() == pytest.approx([1, 0.8])
    assert losses.generated_targets(distance, chosen).tolist() == pytest.approx([0.9, 0.8])


@pytest.mark.parametrize(
    ("form", "loss"), [("descend", (0.64 + 0.16) / 2), ("ascend", -(0.09 + 0.09) / 2)]
)
def test_both_generator_losses(form, loss):
    chosen = replace(recipe(), generator_loss=form)  # the targets are 0.5 and 0.3
    assert losses.generator_loss(
        torch.tensor([0.2, 0.6]), torch.tensor([0.0, 0.4]), chosen
    ).item() == pytest.approx(loss)


def feature_maps(network, inputs):
    shapes = []
    for layer in network.layers:
        inputs = layer(inputs)
        if hasattr(layer, "kernel_size"):
            shapes.append(tuple(inputs.shape[1:]))
    return shapes


def test_the_basic_rule_has_the_published_networks():
    width = recipe().width
    generated = feature_maps(ImageGenerator(width, 0, 3), torch.zeros(2, 100, 1, 1))
    assert generated == [(512, 4, 4), (256, 8, 8), (128, 16, 16), (3, 32, 32)]
    judged = feature_maps(ImageDiscriminator(width, 0, 3), torch.zeros(2, 3, 32, 32))
    assert judged == [(64, 16, 16), (128, 8, 8), (256, 4, 4), (1, 1, 1)]
