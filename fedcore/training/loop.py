"""The one training loop, for rounds and audits alike, and the one way to run a model."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fedcore.messages.tasks import Recipe
from fedcore.models.user_code import user_errors
from fedcore.samples import Array, Samples
from fedcore.system.progress import tracked
from fedcore.training.batches import as_inputs, augmented, plan_batches
from fedcore.training.device import fast_precision, seeded
from fedcore.training.lasso import InputLasso
from fedcore.training.optimisers import OPTIMISERS

INFERENCE_VALUES = 100_000  # inputs in one batch; more spill out of the processor's cache


@user_errors()
def train(
    model: nn.Module,
    samples: Samples,
    classes: int,
    recipe: Recipe,
    seed: int,
    on_step: Callable[[torch.Tensor, torch.Tensor], None] = lambda loss, logits: None,
) -> None:
    batches = plan_batches(samples.labels, recipe, np.random.default_rng(seed))
    if not batches:
        return
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    device = parameters[0].device
    needs_start = recipe.proximal_mu or recipe.max_update_norm is not None
    start = [parameter.detach().clone() for parameter in parameters] if needs_start else []
    optimiser = OPTIMISERS[recipe.optimiser](
        parameters, recipe.learning_rate, recipe.momentum, recipe.weight_decay
    )
    # Adding the site's own log prior keeps that prior out of the model: rare classes are
    # learned as well as common ones, and classes that the site lacks are not unlearned.
    log_prior = torch.tensor(samples.label_counts(classes), device=device).add(1.0).log()
    strength = recipe.input_lasso / math.sqrt(recipe.pooled_samples or len(samples))
    lasso = InputLasso(parameters, strength) if strength else None
    model.train()
    with seeded(seed):
        for step, rows in enumerate(tracked(batches, "Training", len(batches))):
            if recipe.steps:
                optimiser.rate = recipe.learning_rate * (1 - step / recipe.steps)
            inputs = augmented(as_inputs(samples.features[rows], device), recipe)
            with fast_precision(inputs):
                logits = model(inputs).float()
            if recipe.balance_classes:
                logits = logits + log_prior
            loss = functional.cross_entropy(
                logits, torch.from_numpy(samples.labels[rows]).to(device)
            )
            on_step(loss, logits)
            if recipe.proximal_mu:
                loss = loss + recipe.proximal_mu / 2 * _squared_distance(parameters, start)
            loss.backward()
            if lasso:
                lasso.add_gradient()
            optimiser.step()
    if recipe.max_update_norm is not None:
        _shorten_update(parameters, start, recipe.max_update_norm)


@user_errors()
@torch.inference_mode()
def predict_logits(model: nn.Module, features: Array, *, exact: bool = False) -> Array:
    """With `exact`, float32 throughout, so that answers do not depend on the hardware."""
    model.eval()
    device = next(model.parameters()).device
    batch_size = max(1, INFERENCE_VALUES // features[0].size)
    outputs = []
    for first in range(0, len(features), batch_size):
        inputs = as_inputs(features[first : first + batch_size], device)
        with torch.autocast(device.type, enabled=False) if exact else fast_precision(inputs):
            outputs.append(model(inputs).float())
    return torch.cat(outputs).cpu().numpy()


def _squared_distance(parameters: list[nn.Parameter], start: list[torch.Tensor]) -> torch.Tensor:
    pairs = zip(parameters, start, strict=True)
    return torch.stack([(now - then).float().square().sum() for now, then in pairs]).sum()


@torch.no_grad()
def _shorten_update(
    parameters: list[nn.Parameter], start: list[torch.Tensor], bound: float
) -> None:
    """An honest site keeps to the bound by itself, so a longer update is never an accident."""
    pairs = list(zip(parameters, start, strict=True))
    # After training has diverged, the length overflows float32 and 1 - bound / length rounds to 1.
    length = math.hypot(*(float((now - then).norm(dtype=torch.float64)) for now, then in pairs))
    if length > bound:
        for now, then in pairs:
            now.copy_(then + (now - then) * (bound / length))
