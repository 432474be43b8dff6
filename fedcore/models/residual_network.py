"""The default network for images. It has under half the published one's arithmetic."""

import math
from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedcore.errors import InvalidInput
from fedcore.messages.schema import ImageShape, Schema
from fedcore.models.small_feature_maps import first_pass

WIDTHS = (64, 128)
EARLY_WIDTH = 32  # of the further stages that large images get
LARGEST_LAST_MAP = 5
# In photographs, about this much weaker than a patch's mean are its edges, and its colours.
EDGE_GAIN, COLOUR_GAIN = 6, 3
LOGIT_SCALE = 0.25  # so that the last layer bears the same learning rate as the others


def residual_classifier(schema: Schema) -> nn.Module:
    """455,562 parameters for CIFAR-10. Each stage halves the image, until it is small."""
    if not (shape := schema.image):
        raise InvalidInput('The model "residual" takes images, but the data is a table.')
    height, width = _half(shape.height), _half(shape.width)
    halvings = max(0, math.ceil(math.log2(max(height, width) / LARGEST_LAST_MAP)))
    early = max(0, halvings - len(WIDTHS))
    channels, stages = 4 * shape.channels, []
    for index, outputs in enumerate([EARLY_WIDTH] * early + [*WIDTHS]):
        stages.append(_convolution(channels, outputs, halves=index < halvings))
        if index >= early:
            stages.append(Residual(_convolution(outputs, outputs), _convolution(outputs, outputs)))
        if index < halvings:
            height, width = _half(height), _half(width)
        channels = outputs
    # Pooling each quarter apart keeps left from right, and top from bottom.
    quarters = nn.MaxPool2d((_half(height), _half(width)), ceil_mode=True)
    model = nn.Sequential(
        OrderedDict(
            patches=WhitenedPatches(shape),
            stages=nn.Sequential(*stages),
            pool=nn.Sequential(quarters, nn.Flatten()),
            head=Head(channels * min(height, 2) * min(width, 2), len(schema.classes)),
        )
    )
    first_pass(model, torch.zeros(1, shape.channels, shape.height, shape.width))
    return model


class WhitenedPatches(nn.Module):
    """Each 2×2 patch as its mean and edges, in brightness and colour, all of about equal strength.

    Nothing is lost and nothing is learned. Raw pixels are so alike that they train far slower.
    """

    filters: Tensor

    def __init__(self, shape: ImageShape) -> None:
        super().__init__()
        self._padding = (shape.height % 2, shape.width % 2)
        colours, sides = _cosines(shape.channels), _cosines(2)
        colours[1:] *= COLOUR_GAIN
        gains = 1 + EDGE_GAIN * torch.tensor([[0.0, 1], [1, 2]]).sqrt()
        filters = torch.einsum("ac,yi,xj,yx->ayxcij", colours, sides, sides, gains / 2)
        self.register_buffer("filters", filters.flatten(0, 2), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return functional.conv2d(images, self.filters, stride=2, padding=self._padding)


class Residual(nn.Sequential):
    def forward(self, inputs: Tensor) -> Tensor:
        change: Tensor = super().forward(inputs)  # type: ignore[no-untyped-call]
        return inputs + change


class Head(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return LOGIT_SCALE * super().forward(inputs)


def _convolution(inputs: int, outputs: int, *, halves: bool = False) -> nn.Module:
    """Pooling comes first, so that the layers after it have a quarter of the work."""
    pool = [nn.MaxPool2d(2, ceil_mode=True)] if halves else []
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, *pool, nn.BatchNorm2d(outputs), nn.GELU())


def _cosines(size: int) -> Tensor:
    """The discrete cosine transform. Its first row takes the mean, and the others differences."""
    places = torch.arange(size)
    return functional.normalize(torch.cos(math.pi * places[:, None] * (places + 0.5) / size))


def _half(side: int) -> int:
    return -(-side // 2)
