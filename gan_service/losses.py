"""The published targets and losses."""

import torch
from torch import Tensor
from torch.nn import functional

from gan_service.recipe import GanRecipe


def nearest_class(logits: Tensor, norm: float) -> tuple[Tensor, Tensor]:
    """The class whose one-hot vector is nearest to the softmax output, and the distance `d`."""
    probabilities = logits.detach().float().softmax(dim=1)
    # Under every norm the nearest one-hot vector is that of the largest probability.
    nearest = probabilities.argmax(dim=1)
    probabilities[torch.arange(len(nearest)), nearest] -= 1
    return nearest, torch.linalg.vector_norm(probabilities, norm, dim=1)


def real_targets(distance: Tensor, recipe: GanRecipe) -> Tensor:
    return 1 - recipe.alpha * distance


def generated_targets(distance: Tensor, recipe: GanRecipe) -> Tensor:
    return recipe.beta - recipe.gamma * distance


def generator_loss(verdicts: Tensor, distance: Tensor, recipe: GanRecipe) -> Tensor:
    if recipe.generator_loss == "ascend":
        return -functional.mse_loss(verdicts, generated_targets(distance, recipe))
    return functional.mse_loss(verdicts, torch.ones_like(verdicts))
