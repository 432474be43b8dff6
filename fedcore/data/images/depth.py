"""Pixels of more than 8 bits. Scanners store 10, 12 or 14 bits in 16, and no file says which."""

from pathlib import Path

import numpy as np

from fedcore.data.images.faults import Unreadable
from fedcore.data.messages import problem, warn
from fedcore.samples import Array
from fedcore.text import counted

FULL = 16
USUAL_BITS = (8, 10, 12, 14, FULL)
DARK_BITS = 4  # an image that leaves so many unused comes out with 17 levels at most
MOST_CLIPPED = 0.1
CURE = "Save them with 8 bits a pixel, or set task.image_bits for a new run."


class Depth:
    """Scales one set's deep images to bytes, and keeps count of how well the range suits them."""

    def __init__(self, bits: int | None) -> None:
        self.is_fixed, self.bits = bits is not None, bits or FULL
        self.white = 2**self.bits - 1
        self.peaks: list[int] = []
        self._values = self._clipped = 0

    def to_bytes(self, values: Array) -> Array:
        require_range(values, 2**FULL - 1)
        self.peaks.append(int(values.max()))
        self._values += values.size
        if self.peaks[-1] > self.white:
            self._clipped += int(np.count_nonzero(values > self.white))
            values = np.minimum(values, self.white)
        return scaled(values, self.white)

    def bits_in_use(self) -> int:
        return _bits_for(peak) if (peak := max(self.peaks, default=0)) else FULL

    def report(self, path: Path, images: int, labelled: bool) -> None:
        """One image to predict may well be dark. A whole set to learn from is in another range."""
        read_as = f"the schema reads {self.white:,} as white ({self.bits} bits)"
        if self._clipped:
            share = self._clipped / self._values
            text = f"its 16-bit images reach {max(self.peaks):,}, but {read_as}"
            if share > MOST_CLIPPED:
                raise problem(path, f"{text}, so {share:.0%} of their pixels would be lost. {CURE}")
            warn(path, f"{text}. So are {counted(self._clipped, 'brighter pixel')}.")
        if dark := [peak for peak in self.peaks if 0 < peak <= self.white >> DARK_BITS]:
            text = (
                f"the 16-bit pixels of {counted(len(dark), 'image')} reach only {max(dark):,} "
                f"({_bits_for(max(dark))} bits), but {read_as}, so they come out nearly black."
            )
            is_all = max(dark) == max(self.peaks) and len(dark) > images / 2
            if is_all and labelled and self.is_fixed:
                raise problem(path, f"{text} {CURE}")
            warn(path, text)


def _bits_for(peak: int) -> int:
    return next(bits for bits in USUAL_BITS if peak < 2**bits)


def require_range(values: Array, top: int) -> Array:
    if not (values.min() >= 0 and values.max() <= top):
        raise Unreadable(
            f"pixels run from {values.min():g} to {values.max():g}, outside 0 to {top}. "
            "Save them as 8-bit values that are not normalised."
        )
    return values


def scaled(values: Array, white: int) -> Array:
    return np.asarray(np.rint(values.astype(np.float32) * np.float32(255 / white)), np.uint8)
