"""A generator for table rows that respects column types.

A raw row holds each number as its rank among the seeds, from 0 to 1. Heavy tails and spikes at
zero are then the seeds' own, and the networks only have to learn how columns go together.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedcore.messages.schema import Schema
from fedcore.samples import Samples
from fedcore.training.batches import as_inputs
from fedcore.training.device import best_device
from gan_service.data_adapter import NOISE_SIZE

# A number column with this few values holds codes, and nothing between them is generated.
FEW_VALUES = 12
DISTURBANCE = 0.1
DEVIATION_SHARE = 0.8


def _perceptron(inputs: int, hidden: int, outputs: int, *, normalised: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before in (inputs, hidden):
        layers.append(nn.Linear(before, hidden))
        layers += [nn.BatchNorm1d(hidden)] * normalised + [nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Linear(hidden, outputs))


class TableGenerator(nn.Module):
    """Each number is a sigmoid, and each choice a softmax over its own block."""

    def __init__(self, width: int, conditions: int, membership: Tensor) -> None:
        super().__init__()
        self.membership = membership
        self.layers = _perceptron(
            NOISE_SIZE + conditions, 8 * width, len(membership), normalised=True
        )

    def forward(self, code: Tensor) -> Tensor:
        odds: Tensor = self.layers(code).clamp(-30, 30).exp()
        block_totals = odds @ self.membership @ self.membership.T
        return odds / torch.where(self.membership.any(dim=1), block_totals, 1 + odds)


class TableDiscriminator(nn.Module):
    def __init__(self, width: int, conditions: int, features: int) -> None:
        super().__init__()
        self.layers = _perceptron(features, 8 * width, 1 + conditions, normalised=False)

    def forward(self, raw: Tensor, condition: Tensor) -> Tensor:
        outputs: Tensor = self.layers(4 * raw - 2)
        return (outputs[:, 0] + (outputs[:, 1:] * condition).sum(dim=1)).sigmoid()


class TableAdapter:
    def __init__(self, seeds: Samples, schema: Schema) -> None:
        self._seeds = as_inputs(seeds.features, best_device())
        self._choices = [block for block in schema.blocks() if block.kind == "choice"]
        self._membership = self._seeds.new_zeros(self._seeds.shape[1], len(self._choices))
        for index, block in enumerate(self._choices):
            self._membership[block.start : block.start + block.width, index] = 1
        self._is_choice = self._membership.any(dim=1)
        self._sorted = self._seeds.sort(dim=0).values
        self._is_coded = (self._sorted.diff(dim=0) != 0).sum(dim=0) < FEW_VALUES
        columns, values = self._sorted.T.contiguous(), self._seeds.T.contiguous()
        self._lowest_rank = torch.searchsorted(columns, values).T / len(seeds)
        self._highest_rank = torch.searchsorted(columns, values, right=True).T / len(seeds)

    def generator(self, width: int, conditions: int) -> nn.Module:
        return TableGenerator(width, conditions, self._membership)

    def discriminator(self, width: int, conditions: int) -> nn.Module:
        return TableDiscriminator(width, conditions, self._seeds.shape[1])

    def raw_seeds(self, rows: Tensor, random: torch.Generator) -> Tensor:
        """Tied values are spread over the ranks that they share."""
        lowest, highest = self._lowest_rank[rows], self._highest_rank[rows]
        ranks = lowest.lerp(highest, torch.rand(lowest.shape, generator=random).to(lowest.device))
        return torch.where(self._is_choice, self._seeds[rows], ranks)

    def render(self, raw: Tensor, random: torch.Generator) -> Tensor:
        last = len(self._sorted) - 1
        place = (raw * len(self._sorted) - 0.5).clamp(0, last)
        below = place.long()
        lower = self._sorted.gather(0, below)
        upper = self._sorted.gather(0, (below + 1).clamp(max=last))
        nearest = self._sorted.gather(0, place.round().long())
        typed = torch.where(self._is_coded, nearest, lower.lerp(upper, place - below))
        # The largest of these ratios is a draw from each choice, in proportion to its raw values.
        ratios = raw / torch.empty(raw.shape).exponential_(generator=random).to(raw.device)
        for block in self._choices:
            columns = slice(block.start, block.start + block.width)
            typed[:, columns] = functional.one_hot(ratios[:, columns].argmax(dim=1), block.width)
        return typed

    def vary(self, rows: Tensor, deviations: Tensor, random: torch.Generator) -> Tensor:
        moved = self.raw_seeds(rows, random) + DEVIATION_SHARE * deviations
        return self.render(moved.clamp(0, 1), random)

    def disturb(self, raw: Tensor, random: torch.Generator) -> Tensor:
        return raw + DISTURBANCE * torch.randn(raw.shape, generator=random).to(raw.device)
