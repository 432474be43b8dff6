"""Bring one picture to the schema's size: stretched, cropped or padded."""

import numpy as np
from PIL import Image

from fedcore.messages.schema import ImageShape
from fedcore.samples import Array


def fit(image: Image.Image, shape: ImageShape) -> Array:
    mode = "L" if shape.channels == 1 else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    width, height = _scaled_size(image.width, image.height, shape)
    left, right, wide, x = _kept(image.width, width, shape.width)
    top, bottom, high, y = _kept(image.height, height, shape.height)
    # Only the part that is kept is resized: all of a long strip could be huge.
    resampling = Image.Resampling[shape.interpolation.upper()]
    image = image.resize((wide, high), resampling, (left, top, right, bottom))
    if image.size != (shape.width, shape.height):
        image = image.crop((-x, -y, shape.width - x, shape.height - y))  # black beyond the edges
    return np.asarray(image).reshape(shape.height, shape.width, shape.channels)


def _scaled_size(width: int, height: int, shape: ImageShape) -> tuple[int, int]:
    """Rounded down, as torchvision, timm and transformers do."""
    if shape.fit == "stretch":
        return shape.width, shape.height
    is_wider = width * shape.height > height * shape.width
    if is_wider == (shape.fit == "crop"):
        return max(1, width * shape.height // height), shape.height
    return shape.width, max(1, height * shape.width // width)


def _kept(original: int, scaled: int, wanted: int) -> tuple[float, float, int, int]:
    """Along one side: the original's start and end, their length in the result, and its offset."""
    if scaled <= wanted:
        return 0, original, scaled, (wanted - scaled) // 2
    start = round((scaled - wanted) / 2)
    return start * original / scaled, (start + wanted) * original / scaled, wanted, 0
