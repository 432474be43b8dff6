"""Tells whether training has ruined a model, as it does when the learning rate is too high."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fedcore.models.user_code import user_errors
from fedcore.samples import Samples
from fedcore.training.batches import as_inputs
from fedcore.training.device import fast_precision, seeded

# High rates that learn well raise the loss up to tenfold for a few steps, and Adam at 1 raises it
# a thousandfold.
LOSS_GROWTH = 100


class DivergenceWatch:
    """Give `note` each step of training, and then ask `has_diverged`."""

    def __init__(self) -> None:
        self._first: tuple[torch.Tensor, torch.Tensor] | None = None
        self._highest_loss = torch.zeros(())  # a tensor, so that no step waits for a GPU

    def note(self, loss: torch.Tensor, logits: torch.Tensor) -> None:
        self._first = self._first or (loss.detach(), logits.detach())
        self._highest_loss = torch.maximum(self._highest_loss, loss.detach())

    def has_diverged(self, model: nn.Module, samples: Samples) -> bool:
        """The loss exploded, or so many units died that all samples now get the same answer.

        One more batch shows what the last step did. It moves batch norm's statistics, so take the
        model's state first.
        """
        if not self._first:
            return False
        first_loss, first_logits = float(self._first[0]), self._first[1]
        guessing = math.log(first_logits.shape[1])
        if not first_loss <= LOSS_GROWTH * guessing:  # the model came ruined
            return False
        batch = samples.take(np.linspace(0, len(samples) - 1, len(first_logits), dtype=int))
        logits = _logits(model, batch)
        self.note(functional.cross_entropy(logits, torch.tensor(batch.labels)), logits)
        if not float(self._highest_loss) <= LOSS_GROWTH * max(first_loss, guessing):
            return True
        inputs_differ = bool((batch.features != batch.features[0]).any())
        return inputs_differ and _is_constant(logits) and not _is_constant(first_logits)


@user_errors()
@torch.no_grad()
def _logits(model: nn.Module, batch: Samples) -> torch.Tensor:
    inputs = as_inputs(batch.features, next(model.parameters()).device)
    with seeded(0), fast_precision(inputs):
        logits: torch.Tensor = model(inputs)
    return logits.float().cpu()


def _is_constant(logits: torch.Tensor) -> bool:
    return bool((logits == logits[0]).all())
