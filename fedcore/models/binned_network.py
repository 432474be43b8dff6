"""The default network for tables."""

import torch
from torch import Tensor, nn

from fedcore.errors import InvalidInput
from fedcore.messages.schema import Schema

HIDDEN_WIDTH = 128
MOST_BINS = 16
# A table of hundreds of numbers gets fewer bins for each, so that its model stays small.
BINS_OF_A_ROW = 4096
BINNED_RANGE = 2.5  # standard deviations, either side of the mean


class BinnedNetwork(nn.Module):
    """One hidden layer, which is also told how far each number is through each of its bins.

    That lets it react to a threshold as a tree does (Gorishniy, Rubachev and Babenko, 2022).
    """

    numbers: Tensor
    middles: Tensor

    def __init__(self, features: int, numbers: list[int], classes: int) -> None:
        super().__init__()
        bins = max(1, min(MOST_BINS, BINS_OF_A_ROW // max(1, len(numbers))))
        self._bins_in_a_deviation = bins / (2 * BINNED_RANGE)
        self.register_buffer("numbers", torch.tensor(numbers, dtype=torch.long), persistent=False)
        self.register_buffer("middles", torch.arange(bins) - (bins - 1) / 2, persistent=False)
        self.hidden = nn.Linear(features + bins * len(numbers), HIDDEN_WIDTH)
        self.output = nn.Linear(HIDDEN_WIDTH, classes)

    def forward(self, rows: Tensor) -> Tensor:
        places = rows.index_select(1, self.numbers).unsqueeze(2) * self._bins_in_a_deviation
        filled = (places - self.middles).clamp(-0.5, 0.5).flatten(1)
        logits: Tensor = self.output(self.hidden(torch.cat([rows, filled], dim=1)).relu())
        return logits


def binned_classifier(schema: Schema) -> nn.Module:
    if schema.image:
        raise InvalidInput('The model "binned" takes a table, but the data is images.')
    numbers = [block.start for block in schema.blocks() if block.kind == "number"]
    return BinnedNetwork(schema.sample_shape[0], numbers, len(schema.classes))
