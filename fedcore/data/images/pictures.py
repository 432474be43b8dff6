"""Sets of pictures, from files or from an array, and their common shape."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedcore.data import names
from fedcore.data.images import cache, pixels, resizing
from fedcore.data.images.depth import FULL, Depth
from fedcore.data.images.faults import Faults, Unreadable
from fedcore.data.messages import quoted, warn
from fedcore.errors import InvalidInput
from fedcore.messages.schema import MAX_IMAGE_SIDE, ImageFit, ImageShape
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
    def name(self, at: int) -> str:
        """How its owner finds one picture."""

    @abstractmethod
    def each(self, side: int, depth: Depth) -> Iterator[Image.Image]:
        """The pictures in mode L or RGB. Those far larger than `side` may come shrunk."""

    def class_counts(self) -> list[tuple[str, int]]:
        counts = np.bincount(self.labels, minlength=len(self.classes))
        return list(zip(self.classes, counts.tolist(), strict=True))

    def add_unknown_classes(self, classes: list[str], faults: Faults) -> None:
        known = names.positions(classes)
        for name, count in self.class_counts():
            if count and names.key(name) not in known:
                faults.add(f"{quoted(name)} {names.unknown_class(name, classes)}")

    def labels_among(self, classes: list[str]) -> NDArray[np.int64]:
        self.add_unknown_classes(classes, faults := Faults(self.path))
        faults.refuse()
        known = names.positions(classes)
        order = np.array([known.get(names.key(name), -1) for name in self.classes], np.int64)
        return np.asarray(order[self.labels])

    def fitted(self, shape: ImageShape) -> Array:
        return self._gathered(shape, self._fit_each(shape))

    def _gathered(self, shape: ImageShape, pictures: Iterable[Array]) -> Array:
        full = (len(self), shape.height, shape.width, shape.channels)
        # With no files, nothing would tell one cache entry from another.
        if self.files and np.prod(full) > cache.IN_MEMORY_BYTES:
            return cache.mapped(self.path, self.files, len(self), shape, pictures)
        gathered = np.empty(full, np.uint8)
        for at, picture in enumerate(pictures):
            gathered[at] = picture
        return gathered

    def _fit_each(self, shape: ImageShape) -> Iterator[Array]:
        watch_colour, depth = shape.channels == 1, Depth(shape.bits)
        for image in self.each(max(shape.height, shape.width), depth):
            if watch_colour and not pixels.is_grey(image):
                warn(self.path, "colour images are read as grey, like the seed data.")
                watch_colour = False
            yield resizing.fit(image, shape)
        depth.report(self.path, len(self), labelled=bool(self.classes))


@dataclass(frozen=True)
class PictureFiles(Pictures):
    root: Path  # the files are named from here

    def __len__(self) -> int:
        return len(self.files)

    def name(self, at: int) -> str:
        return "/".join(self.files[at].parts[len(self.root.parts) :])

    def each(self, side: int, depth: Depth, faults: Faults | None = None) -> Iterator[Image.Image]:
        """A fault is raised after the last file, with all others and those in `faults`."""
        faults = faults or Faults(self.path)
        for at, file in enumerate(tracked(self.files, f"Reading {self.path.name}", len(self))):
            try:
                image = pixels.read_picture(file, side, depth)
            except Unreadable as error:
                faults.add(str(error), "" if file == self.path else self.name(at))
            else:
                if not faults:
                    yield image
        faults.refuse()


@dataclass(frozen=True)
class PictureArray(Pictures):
    array: Array  # uint8 or uint16, N×H×W×C

    def __len__(self) -> int:
        return len(self.array)

    def name(self, at: int) -> str:
        return f"image {at}"

    def each(self, side: int, depth: Depth) -> Iterator[Image.Image]:
        for picture in tracked(self.as_bytes(depth), f"Reading {self.path.name}", len(self)):
            yield pixels.opaque(
                Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
            )

    def as_bytes(self, depth: Depth) -> Array:
        # Where all 16 bits count, such small values can only be bytes in a wider type.
        if self.array.dtype == np.uint8 or (depth.bits == FULL and self.array.max() <= 255):
            return self.array.astype(np.uint8, copy=False)
        return np.stack([depth.to_bytes(picture) for picture in self.array])

    def fitted(self, shape: ImageShape) -> Array:
        has_shape = self.array.shape[1:] == (shape.height, shape.width, shape.channels)
        if not has_shape or self.array.dtype != np.uint8:
            return super().fitted(shape)
        if self.files and self.array.nbytes > cache.IN_MEMORY_BYTES:
            return self._gathered(shape, self.array)
        return np.ascontiguousarray(self.array)


def usual_shape(
    sets: Sequence[Pictures],
    side: int | None = None,
    fit: ImageFit | None = None,
    bits: int | None = None,
) -> ImageShape:
    """The median size, or a square of the given side; colour if any picture has some."""
    if side is not None and not 8 <= side <= MAX_IMAGE_SIDE:
        raise InvalidInput(f"image_size is {side}, but must be from 8 to {MAX_IMAGE_SIDE}.")
    sizes, grey, depth = [], True, Depth(bits or FULL)
    for pictures in sets:
        if isinstance(pictures, PictureArray) and pictures.array.dtype == np.uint8:
            _, height, width, channels = pictures.array.shape
            sizes += [(width, height)] * len(pictures)
            grey = grey and (channels < 3 or all(map(pixels.is_grey, pictures.each(height, depth))))
            continue
        for image in pictures.each(USUAL_SIDE_CAP, depth):
            sizes.append(image.size)
            grey = grey and pixels.is_grey(image)
    width, height = (median_high(lengths) for lengths in zip(*sizes, strict=True))
    shrink = min(1, USUAL_SIDE_CAP / max(width, height))
    return ImageShape(
        height=side or max(1, round(height * shrink)),
        width=side or max(1, round(width * shrink)),
        channels=1 if grey else 3,
        fit=fit or "stretch",
        bits=bits or depth.bits_in_use(),
    )
