"""Decode one picture, in any mode, to 8-bit grey or colour."""

import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFile, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import MM, OPEN_INFO, TiffImageFile

from fedcore.data import limits
from fedcore.data.images.depth import FULL, Depth, require_range, scaled
from fedcore.data.images.faults import Unreadable

# Named, so that a file's content cannot select a decoder that runs another program (EPS).
FORMATS = {
    "JPEG": ".jpg .jpeg .jpe .jfif",
    "PNG": ".png",
    "WEBP": ".webp",
    "BMP": ".bmp",
    "TIFF": ".tif .tiff",
    "GIF": ".gif",
    "PPM": ".ppm .pgm .pbm .pnm",
    "JPEG2000": ".jp2 .j2k",
    "AVIF": ".avif",
}
SUFFIXES = {suffix for suffixes in FORMATS.values() for suffix in suffixes.split()}
TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
WHITE_IS_ZERO = 0
DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")
SEPARATE_PLANES = 2
# Pillow opens such a 16-bit file in one byte order only.
OPEN_INFO.setdefault((MM, WHITE_IS_ZERO, (1,), 1, (16,), ()), ("I;16B", "I;16B"))


def read_picture(path: Path, side: int, depth: Depth) -> Image.Image:
    """Upright, in mode L or RGB. A JPEG far larger than `side` is shrunk while it is decoded."""
    try:
        # Pillow warns of damaged tags, without naming the file, and of sizes within our limit.
        with warnings.catch_warnings(action="ignore"), _open(path) as image:
            _require_one_picture(image)
            image.draft(None, (2 * side, 2 * side))
            decoded = opaque(_with_8_bits(path, image, depth))
            turn = _turn(image)
            return decoded if turn is None else decoded.transpose(turn)
    except (Unreadable, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise Unreadable(f"it is over the limit of {limits.PIXELS:,} pixels. Shrink it.") from error
    except UnidentifiedImageError as error:
        raise Unreadable(
            "the image is broken, or of a kind that is not read. Replace or remove it."
        ) from error
    except Exception as error:  # A damaged file can make a decoder raise anything.
        cause = getattr(error, "strerror", None) or str(error).partition(" (")[0]
        raise Unreadable(f"the image is broken ({cause}). Replace or remove it.") from error


def _open(path: Path) -> ImageFile.ImageFile:
    return Image.open(path, formats=list(FORMATS))


def _require_one_picture(image: Image.Image) -> None:
    if (pixels := image.width * image.height) > limits.PIXELS:
        raise Unreadable(
            f"{pixels:,} pixels are more than the limit of {limits.PIXELS:,}. Shrink it."
        )
    # A phone's JPEG often carries a preview as a second frame, and a scanner's TIFF as a page.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        frames = enumerate(ImageSequence.Iterator(image))
        if any(bool(at) != _is_preview(frame) for at, frame in frames):
            raise Unreadable("it has several pages or frames. Save each as a file of its own.")
        image.seek(0)


def _is_preview(frame: Image.Image) -> bool:
    return isinstance(frame, TiffImageFile) and bool(frame.tag_v2.get(Tag.NewSubfileType, 0) & 1)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Only this tag is read. Pillow's own function fails if any other tag is mistyped."""
    with suppress(Exception):  # Viewers, too, show a photo with unreadable tags as it is stored.
        return TO_UPRIGHT.get(int(image.getexif().get(Tag.Orientation, 1)))
    return None


def _with_8_bits(path: Path, image: ImageFile.ImageFile, depth: Depth) -> Image.Image:
    if image.mode[0] in "IF":
        values = np.asarray(image)
        grey = scaled(require_range(values, 1), 1) if image.mode == "F" else depth.to_bytes(values)
        # Pillow applies this tag only up to 8 bits. Nor did the models whose schema has no depth.
        is_negative = (
            isinstance(image, TiffImageFile)
            and image.tag_v2.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO
        )
        return Image.fromarray(255 - grey if is_negative and depth.is_fixed else grey)
    # Pillow garbles these if they are not compressed, and never gives their low bytes.
    if _has_deep_planes(image) and (image.info["compression"] == "raw" or depth.bits < FULL):
        raise Unreadable("its 16-bit colours are in separate planes. Save it as PNG.")
    if image.tile and DEEP_COLOUR.fullmatch(_raw_mode(image.tile[0].args)):
        return _deep_colour(path, image, depth)
    image.load()
    return image


def _has_deep_planes(image: Image.Image) -> bool:
    return (
        isinstance(image, TiffImageFile)
        and image.tag_v2.get(Tag.PlanarConfiguration) == SEPARATE_PLANES
        and FULL in image.tag_v2.get(Tag.BitsPerSample, ())
    )


def _raw_mode(arguments: Any) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _deep_colour(path: Path, image: ImageFile.ImageFile, depth: Depth) -> Image.Image:
    """Pillow keeps the high byte of each colour. Told the other byte order, it keeps the low."""
    mode = _raw_mode(image.tile[0].args)
    channels = np.array(image)
    if depth.bits == FULL:
        depth.peaks.append(int(channels[..., :3].max()) << 8 | 255)
        return image
    swapped = mode[:-1] + ("L" if mode.endswith("B") else "B")
    with _open(path) as again:
        again.tile = [
            tile._replace(args=(swapped, *tile.args[1:]) if type(tile.args) is tuple else swapped)
            for tile in again.tile
        ]
        values = channels.astype(np.uint16) << 8 | np.asarray(again)
    channels[..., :3] = depth.to_bytes(values[..., :3])
    return Image.fromarray(channels)


def opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def is_grey(image: Image.Image) -> bool:
    pixels = np.asarray(image)
    return pixels.ndim == 2 or bool((pixels == pixels[..., :1]).all())
