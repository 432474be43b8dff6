"""The training that each task asks for."""

import math

from fedcore.messages.tasks import Recipe
from fedcore.settings import Settings

DEFAULT_RATES = {"adam": 0.001, "sgd": 0.01}
# Table models are small and take few steps a round, so they bear a higher rate.
TABLE_RATE_FACTOR = 3
LOWEST_COSINE_RATE = 0.05
AUDIT_BATCH_SIZE = 32


def learning_rate(settings: Settings, *, images: bool) -> float:
    return settings.training.learning_rate or _default_rate(settings.training.optimiser, images)


def round_recipe(
    settings: Settings, *, images: bool, number: int, samples: int, parameters: int, rate: float = 0
) -> Recipe:
    """`rate` takes the place of the settings' learning rate."""
    training, rate = settings.training, rate or learning_rate(settings, images=images)
    if training.schedule == "cosine":
        falling = (1 + math.cos(math.pi * (number - 1) / training.rounds)) / 2
        rate *= max(falling, LOWEST_COSINE_RATE)
    shared = training.model_dump(include=set(Recipe.model_fields) - {"learning_rate"})
    recipe = Recipe(learning_rate=rate, **shared)
    if not settings.rule.screens:
        return recipe
    return _bounded(recipe, training.epochs * math.ceil(samples / training.batch_size), parameters)


def audit_recipe(settings: Settings, *, images: bool, parameters: int) -> Recipe:
    """The same for every site and for any training settings, so that qualities compare."""
    steps = settings.scoring.audit_steps
    rate = _default_rate("adam", images)
    recipe = Recipe(optimiser="adam", learning_rate=rate, batch_size=AUDIT_BATCH_SIZE, steps=steps)
    return _bounded(recipe, steps, parameters)


def _default_rate(optimiser: str, images: bool) -> float:
    return DEFAULT_RATES[optimiser] * (1 if images else TABLE_RATE_FACTOR)


def _bounded(recipe: Recipe, steps: int, parameters: int) -> Recipe:
    """A bound for each step, not one from other sites: honest updates differ a thousandfold.

    Steps partly cancel, so length grows with the root of their number. Adam moves each value by
    about its rate. SGD moves by its rate times the gradient, which momentum multiplies.
    """
    if recipe.optimiser == "adam":
        step = 2 * recipe.learning_rate * math.sqrt(parameters)
    else:
        step = 2 * recipe.learning_rate / (1 - recipe.momentum)
        step *= max(1.0, math.sqrt(parameters) / 300)
    return recipe.model_copy(update={"max_update_norm": step * math.sqrt(steps)})
