"""What the GAN needs to know about a kind of sample."""

from typing import Protocol

import torch
from torch import Tensor, nn

NOISE_SIZE = 100


class DataAdapter(Protocol):
    """The networks work on drafts, a form that suits them, and `render` makes real samples.

    Both networks take a condition: a one-hot class, or no columns at all when unconditional.
    """

    def generator(self, width: int, conditions: int) -> nn.Module: ...

    def discriminator(self, width: int, conditions: int) -> nn.Module: ...

    def seed_drafts(self, rows: Tensor, random: torch.Generator) -> Tensor: ...

    def graft(self, drafts: Tensor, rows: Tensor, random: torch.Generator) -> Tensor:
        """Each draft joined with a part of a seed.

        On a few hundred seeds a free generator settles on a few easy types of each class, which
        every site gets right. Grafted on the seeds, its samples are as varied and as hard as they.
        """

    def render(self, drafts: Tensor, random: torch.Generator) -> Tensor:
        """The classifier's inputs. Gradients pass through."""

    def disturb(self, drafts: Tensor, random: torch.Generator) -> Tensor:
        """Random changes that keep the discriminator from learning few seeds by heart."""
