"""Find the pictures in a folder, and their classes in its subfolders' names."""

import os
from pathlib import Path

import numpy as np

from fedcore.data import limits, names
from fedcore.data.images.pictures import PictureFiles
from fedcore.data.images.pixels import SUFFIXES
from fedcore.data.messages import listed, note, problem, warn
from fedcore.text import counted, printable

# Pictures that cannot be decoded. Skipping them as stray files would lose samples.
UNSUPPORTED = {
    ".heic",
    ".heif",
    ".avif",
    ".jxl",
    ".jp2",
    ".dcm",
    ".dng",
    ".cr2",
    ".nef",
    ".ppm",
    ".pgm",
}
SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
LAYOUT = "Put each image in a subfolder that is named after its class."


def _walk(root: Path) -> list[tuple[str, ...]]:
    """Each picture's path below `root`, as parts."""
    found: list[tuple[str, ...]] = []
    hidden: list[str] = []
    stray: list[str] = []

    def visit(parts: tuple[str, ...], ancestors: frozenset[Path]) -> None:
        folder = root.joinpath(*parts)
        if (real := folder.resolve()) in ancestors:
            raise problem(folder, "this link leads back to a folder above it. Remove it.")
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        for entry in entries:
            inner, suffix = (*parts, entry.name), "." + entry.name.rpartition(".")[2].lower()
            if entry.name.startswith(".") or entry.name.lower() in SYSTEM_FILES:
                hidden.append("/".join(inner))
            elif entry.is_dir():
                visit(inner, ancestors | {real})
            elif suffix in SUFFIXES:
                found.append(inner)
            elif suffix in UNSUPPORTED:
                raise problem(
                    Path(entry), "this image format is not read. Convert it to PNG or JPEG."
                )
            else:
                stray.append("/".join(inner))
        limits.require(root, len(found), limits.IMAGES, "images", "Use a sample of them.")

    visit((), frozenset())
    if hidden:
        note(root, f"skipped {counted(len(hidden), 'hidden or system file')}: {listed(hidden, 3)}.")
    if stray:
        warn(root, f"skipped {counted(len(stray), 'file')} of another kind: {listed(stray, 5)}.")
    if not found:
        raise problem(
            root,
            f"there are no JPEG, PNG, WebP, BMP or TIFF images here. {LAYOUT} "
            "For a table, name the file itself.",
        )
    return found


def read_folder(root: Path, labelled: bool) -> PictureFiles:
    found = _walk(root)
    if not labelled:
        return PictureFiles(root, [], np.empty(0, int), [root.joinpath(*parts) for parts in found])
    if loose := [parts[0] for parts in found if len(parts) == 1]:
        raise problem(root, f"no class is given for {listed(loose, 3)}. {LAYOUT}")
    classes = sorted({parts[0] for parts in found}, key=lambda name: (names.sort_key(name), name))
    if SPLITS.issuperset(map(names.key, classes)) and all(len(parts) > 2 for parts in found):
        raise problem(
            root, f"the folders {listed(classes)} are splits, not classes. Name one of them."
        )
    # Samples come in the same order however the folders are spelled.
    position = {name: at for at, name in enumerate(classes)}
    found.sort(key=lambda parts: position[parts[0]])
    labels = np.array([position[parts[0]] for parts in found])
    empty = sorted(
        entry.name
        for entry in root.iterdir()
        if entry.is_dir()
        and entry.name not in position
        and not (entry.name.startswith(".") or entry.name.lower() in SYSTEM_FILES)
    )
    return PictureFiles(
        root, [*map(printable, classes + empty)], labels, [root.joinpath(*parts) for parts in found]
    )
