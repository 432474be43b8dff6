"""A custom model for tables or images. Name this file as `code` under [model]."""

import math

from torch import Tensor, nn


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Dropout(0.1)
        )

    def forward(self, values: Tensor) -> Tensor:
        change: Tensor = self.layers(values)
        return values + change


def build_model(input_shape: tuple[int, ...], classes: int) -> nn.Module:
    """`input_shape` is (features,) or (channels, height, width). The module returns logits."""
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(input_shape), 64),
        Residual(64),
        Residual(64),
        nn.Linear(64, classes),
    )
