"""What the GAN needs to know about a kind of sample."""

from typing import Protocol

import torch
from torch import Tensor, nn

NOISE_SIZE = 100


class DataAdapter(Protocol):
    """The networks work on raw samples, a form that suits them. `render` makes real ones.

    Both networks take a condition: a one-hot class, or no columns at all when unconditional.
    """

    def generator(self, width: int, conditions: int) -> nn.Module: ...

    def discriminator(self, width: int, conditions: int) -> nn.Module: ...

    def raw_seeds(self, rows: Tensor, random: torch.Generator) -> Tensor: ...

    def render(self, raw: Tensor, random: torch.Generator) -> Tensor:
        """The classifier's inputs."""

    def vary(self, rows: Tensor, deviations: Tensor, random: torch.Generator) -> Tensor:
        """The classifier's inputs for these seeds, each moved by a part of a raw deviation."""

    def disturb(self, raw: Tensor, random: torch.Generator) -> Tensor:
        """Random changes that keep the discriminator from learning few seeds by heart."""
