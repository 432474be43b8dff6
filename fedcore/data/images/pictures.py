"""Sets of pictures, from files or from an array, and their common shape."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedcore.data import names
from fedcore.data.images import cache, pixels, resizing
from fedcore.data.messages import problem, quoted, warn
from fedcore.errors import InvalidInput
from fedcore.messages.schema import MAX_IMAGE_SIDE, ImageShape
from fedcore.samples import Array
from fedcore.system.progress import tracked

USUAL_SIDE_CAP = 96


@dataclass(frozen=True)
class Pictures(ABC):
    path: Path
    classes: list[str]  # as this source spells them; empty if it has no labels
    labels: Array
    files: list[Path]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def each(self, side: int) -> Iterator[Image.Image]:
        """The pictures in mode L or RGB. Those far larger than `side` may come shrunk."""

    def class_counts(self) -> list[tuple[str, int]]:
        counts = np.bincount(self.labels, minlength=len(self.classes))
        return list(zip(self.classes, counts.tolist(), strict=True))

    def labels_among(self, classes: list[str]) -> NDArray[np.int64]:
        known = names.positions(classes)
        for name, count in self.class_counts():
            if count and names.key(name) not in known:
                raise problem(self.path, f"{quoted(name)} {names.unknown_class(name, classes)}")
        order = np.array([known.get(names.key(name), -1) for name in self.classes], np.int64)
        return np.asarray(order[self.labels])

    def fitted(self, shape: ImageShape) -> Array:
        full = (len(self), shape.height, shape.width, shape.channels)
        # With no files, nothing would tell one cache entry from another.
        if self.files and np.prod(full) > cache.IN_MEMORY_BYTES:
            return cache.mapped(self.path, self.files, len(self), shape, self._fit_each(shape))
        return np.fromiter(self._fit_each(shape), np.dtype((np.uint8, full[1:])), len(self))

    def _fit_each(self, shape: ImageShape) -> Iterator[Array]:
        watch_colour = shape.channels == 1
        for image in self.each(max(shape.height, shape.width) + shape.margin):
            if watch_colour and not pixels.is_grey(image):
                warn(self.path, "colour images are read as grey, like the seed data.")
                watch_colour = False
            yield resizing.fit(image, shape)


@dataclass(frozen=True)
class PictureFiles(Pictures):
    def __len__(self) -> int:
        return len(self.files)

    def each(self, side: int) -> Iterator[Image.Image]:
        files = tracked(self.files, f"Reading {self.path.name}", len(self))
        return (pixels.read_picture(file, side) for file in files)


@dataclass(frozen=True)
class PictureArray(Pictures):
    array: Array  # uint8 N×H×W×C

    def __len__(self) -> int:
        return len(self.array)

    def each(self, side: int) -> Iterator[Image.Image]:
        for picture in tracked(self.array, f"Reading {self.path.name}", len(self)):
            yield pixels.opaque(
                Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
            )

    def fitted(self, shape: ImageShape) -> Array:
        ready = self.array.shape[1:] == (shape.height, shape.width, shape.channels)
        if not ready or shape.margin:
            return super().fitted(shape)
        if self.files and self.array.nbytes > cache.IN_MEMORY_BYTES:
            return cache.mapped(self.path, self.files, len(self), shape, self.array)
        return np.ascontiguousarray(self.array)


def usual_shape(sets: Sequence[Pictures], side: int | None = None) -> ImageShape:
    """The median size, or a square of the given side; colour if any picture has some."""
    if side is not None and not 8 <= side <= MAX_IMAGE_SIDE:
        raise InvalidInput(f"image_size is {side}, but must be from 8 to {MAX_IMAGE_SIDE}.")
    sizes, grey = [], True
    for pictures in sets:
        if isinstance(pictures, PictureArray):
            _, height, width, channels = pictures.array.shape
            sizes += [(width, height)] * len(pictures)
            grey = grey and (channels < 3 or all(map(pixels.is_grey, pictures.each(height))))
            continue
        for image in pictures.each(USUAL_SIDE_CAP):
            sizes.append(image.size)
            grey = grey and pixels.is_grey(image)
    width, height = (median_high(lengths) for lengths in zip(*sizes, strict=True))
    shrink = min(1, USUAL_SIDE_CAP / max(width, height))
    return ImageShape(
        height=side or max(1, round(height * shrink)),
        width=side or max(1, round(width * shrink)),
        channels=1 if grey else 3,
    )
