"""Give each picture of a folder its class."""

import re
from collections.abc import Collection
from itertools import count

import numpy as np

from fedcore.data import names
from fedcore.data.images.depth import Depth
from fedcore.data.images.label_table import labels_from_table
from fedcore.data.images.levels import all_known, lies_above_classes, subfolders
from fedcore.data.images.listing import Listing, Parts
from fedcore.data.images.pictures import PictureFiles
from fedcore.data.messages import listed, note, problem
from fedcore.settings.source import Source
from fedcore.text import printable

LAYOUT = (
    "Put each image in a subfolder that is named after its class, "
    "or put a CSV file of file names and labels beside the images."
)


def read_folder(
    listing: Listing, reading: Source, label: str, classes: list[str], labelled: bool
) -> PictureFiles:
    """`reading` is for a table of labels. `classes` are the schema's, if there is one."""
    source, root, faults = listing.source, listing.root, listing.faults
    if not listing.images:
        faults.refuse()
        others = f", only {listed(map('/'.join, listing.others), 3)}" if listing.others else ""
        raise problem(
            source, f"there are no JPEG, PNG, TIFF or other images here{others}. {LAYOUT}"
        )
    if labelled:
        pictures = _labelled(listing, *_find_labels(listing, reading, label, classes))
    else:
        files = [root.joinpath(*parts) for parts in listing.images]
        pictures = PictureFiles(source, [], np.empty(0, int), files, root)
    listing.note_skipped()
    if classes:
        pictures.add_unknown_classes(classes, faults)
    if faults:  # Reading finds the broken files too, and then raises all.
        list(pictures.each(1, Depth(None), faults))
    return pictures


def _labelled(listing: Listing, labels: dict[Parts, str], empty: list[str]) -> PictureFiles:
    classes = sorted(set(labels.values()), key=lambda name: (names.sort_key(name), name))
    position = {name: at for at, name in enumerate(classes)}
    # Samples come in the same order however the classes are spelled.
    found = sorted(
        (parts for parts in listing.images if parts in labels),
        key=lambda parts: position[labels[parts]],
    )
    return PictureFiles(
        listing.source,
        [*map(printable, classes + empty)],
        np.array([position[labels[parts]] for parts in found], int),
        [listing.root.joinpath(*parts) for parts in found],
        listing.root,
    )


def _find_labels(
    listing: Listing, reading: Source, label: str, classes: Collection[str]
) -> tuple[dict[Parts, str], list[str]]:
    """The images' classes, and the classes whose folders hold none."""
    for level in count():
        tops = subfolders(listing, level).keys() - {""}
        are_classes = bool(tops) and all_known(tops, classes)
        if label or not are_classes:
            has_class_folders = are_classes or len(tops) > 1
            labels = labels_from_table(listing, level, label, has_class_folders, reading)
            if labels is not None:
                # Folders that differ only in a number, like part_1 and part_2, are no classes.
                if not (label or classes) and len({re.sub(r"\d", "", top) for top in tops}) > 1:
                    raise problem(
                        listing.source,
                        f"the classes could be the folders {listed(sorted(tops))}, or the table's "
                        f"{listed(sorted({*labels.values()}))}. Name the table's column with "
                        "--label or task.label, or move the table away.",
                    )
                return labels, []
        if not lies_above_classes(listing, level, classes):
            break
    above = {parts[:level] for parts in listing.images}
    if level and len(above) == 1:
        note(listing.source, f"the class folders are in {listed(map('/'.join, above))}.")
    if loose := ["/".join(parts) for parts in listing.images if len(parts) == level + 1]:
        listing.faults.add(f"no class is given for {listed(loose, 3)}. {LAYOUT}")
    beside = {p[-1] for p in listing.folders if len(p) == level + 1 and p[:-1] in above}
    labels = {parts: parts[level] for parts in listing.images if len(parts) > level + 1}
    return labels, sorted(beside - tops)
