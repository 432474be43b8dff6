"""Images that a set holds more than once."""

import hashlib

from fedcore.data.images.pictures import Pictures
from fedcore.data.messages import note, quoted, warn
from fedcore.samples import Samples
from fedcore.text import counted

SHOWN_IMAGES = 10
SHOWN_COPIES = 4


def report_duplicates(pictures: Pictures, samples: Samples, classes: list[str]) -> None:
    """Pixels are compared as the model gets them, so a file's name and format do not matter."""
    places: dict[bytes, list[int]] = {}
    for at, image in enumerate(samples.features):
        places.setdefault(hashlib.sha256(image.tobytes()).digest(), []).append(at)
    groups = [group for group in places.values() if len(group) > 1]

    def described(found: list[list[int]]) -> str:
        shown = [
            " = ".join(
                f"{quoted(pictures.name(at))} ({classes[samples.labels[at]]})"
                for at in group[:SHOWN_COPIES]
            )
            for group in found[:SHOWN_IMAGES]
        ]
        rest = len(found) - len(shown)
        return "; ".join(shown) + (f"; and {rest:,} more" if rest else "")

    one_of_each = (list({samples.labels[at]: at for at in group}.values()) for group in groups)
    if conflicts := [group for group in one_of_each if len(group) > 1]:
        warn(
            pictures.path,
            f"the same image is under two or more classes, in {counted(len(conflicts), 'case')}: "
            f"{described(conflicts)}. Keep each under its true class only.",
        )
    if copies := [group for group in groups if len(set(samples.labels[group])) == 1]:
        count = counted(sum(len(group) - 1 for group in copies), "duplicate image")
        note(pictures.path, f"it holds {count} within a class: {described(copies)}.")
