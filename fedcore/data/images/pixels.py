"""Decode one picture, in any mode, to 8-bit grey or colour."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fedcore.data import limits
from fedcore.data.messages import problem
from fedcore.samples import Array

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"}
# Named, so that a file's content cannot select a decoder that runs another program (EPS).
FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF"]


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(path, formats=FORMATS)
        with image:
            limits.require(path, image.width * image.height, limits.PIXELS, "pixels", "Shrink it.")
            yield image
    except Image.DecompressionBombError as error:
        raise problem(
            path, f"it is over the limit of {limits.PIXELS:,} pixels. Shrink it."
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise problem(path, f"the image is broken ({error}). Replace or remove it.") from error


def read_picture(path: Path, side: int) -> Image.Image:
    """Upright, in mode L or RGB. A JPEG far larger than `side` is shrunk while it is decoded."""
    with _opened(path) as image:
        # A phone's JPEG often carries a preview as a second frame.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise problem(path, "it has several pages or frames. Save each as a file of its own.")
        image.draft(None, (2 * side, 2 * side))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode[0] in "IF":
            top = 65_535 if image.mode[0] == "I" else 1
            return Image.fromarray(to_bytes(path, np.asarray(image), top))
        return opaque(image)


def to_bytes(path: Path, pixels: Array, top: int) -> Array:
    if not (pixels.min() >= 0 and pixels.max() <= top):
        raise problem(
            path,
            f"pixels run from {pixels.min():g} to {pixels.max():g}, outside 0 to {top}. "
            "Save them as 8-bit values that are not normalised.",
        )
    return np.asarray(np.rint(pixels.astype(np.float32) * np.float32(255 / top)), np.uint8)


def opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def is_grey(image: Image.Image) -> bool:
    pixels = np.asarray(image)
    return pixels.ndim == 2 or bool((pixels == pixels[..., :1]).all())
