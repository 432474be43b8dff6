"""Classes from a table of file names and labels that lies beside the images."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from fedcore.data import names
from fedcore.data.images.levels import words
from fedcore.data.images.listing import UNSUPPORTED, Listing, Parts, suffix_of
from fedcore.data.images.pixels import SUFFIXES
from fedcore.data.messages import listed, note, on_trial, problem, quoted, warn
from fedcore.data.tables.files import read_table
from fedcore.data.tables.table import MISSING, Table
from fedcore.errors import InvalidInput
from fedcore.settings.source import Source
from fedcore.text import counted

LABEL_NAMES = ("label", "labels", "class", "classname", "category", "target")
FILE_WORDS = {"file", "filename", "filepath", "path", "image", "img", "name", "id"}
ENDINGS = SUFFIXES | UNSUPPORTED


class LabelTable(NamedTuple):
    place: Parts
    table: Table
    file_column: str
    label_column: str | None
    warnings: list[str]


class ImageFinder:
    """A cell may give more or less of an image's path than we know, and may lack the suffix."""

    def __init__(self, images: Sequence[Parts], level: int) -> None:
        self._level = level  # of the table, from whose folder its paths start
        self._by_stem: dict[str, list[Parts]] = {}
        for parts in images:
            self._by_stem.setdefault(_stem(parts[-1]), []).append(parts)

    def find(self, cell: str) -> list[Parts]:
        *folders, name = [part for part in re.split(r"[/\\]", cell.strip()) if part != "."] or [""]
        found = [
            parts
            for parts in self._by_stem.get(_stem(name), [])
            if all(
                a == b for a, b in zip(folders[::-1], parts[self._level : -1][::-1], strict=False)
            )
        ]
        exact = [parts for parts in found if name in (parts[-1], parts[-1].rpartition(".")[0])]
        whole = [parts for parts in exact if parts[self._level : -1] == tuple(folders)]
        return whole or exact or found


def _stem(name: str) -> str:
    """A spreadsheet drops the zeros of 007."""
    return names.key(name.rpartition(".")[0] if suffix_of(name) in ENDINGS else name)


def labels_from_table(
    listing: Listing, level: int, label: str, has_class_folders: bool, reading: Source
) -> dict[Parts, str] | None:
    """None if no table at this level labels the images, or if the folders' names come first."""
    if not (places := listing.tables(level)):
        return None
    finder = ImageFinder(listing.images, level)
    found, unread = list[LabelTable](), []
    for place in places:
        try:
            with on_trial() as warnings:
                path = listing.root.joinpath(*place)
                table = read_table(reading.model_copy(update={"path": path}), [label])
        except InvalidInput as error:
            unread.append(f"a table beside the images cannot be read: {error}")
        else:
            if columns := _find_columns(listing, table, finder, label, has_class_folders):
                found.append(LabelTable(place, table, *columns, warnings))
    # A stray table is no fault where folders give the classes.
    if not found and any(len(parts) == level + 1 for parts in listing.images):
        files = listed(map("/".join, places))
        for text in unread or [f"no column of {files} holds the images' names."]:
            listing.faults.add(text)
    usable = [table for table in found if table.label_column]
    if found and not has_class_folders and len(usable) != 1:
        raise _undecided(listing, found, usable, label)
    if len(usable) == 1:
        labels = _labels_of(usable[0], finder)
        if label or not has_class_folders or _cuts_across_folders(labels, level):
            return _adopted(listing, usable[0], labels)
    for passed_over in found:
        file = quoted("/".join(passed_over.place))
        warn(
            listing.source,
            f"the classes are the folders' names, although {file} lists "
            "the images. To take them from one of its columns, name that as the label.",
        )
    return None


def _find_columns(
    listing: Listing, table: Table, finder: ImageFinder, label: str, has_class_folders: bool
) -> tuple[str, str | None] | None:
    """The one that names the images, and the one that labels them."""
    named = next(filter(None, map(table.find, [label] if label else LABEL_NAMES)), None)
    ranks = {}
    for column in (column for column in table.columns if column != named):
        cells = table.distinct(column)[0]
        # Row numbers and codes can match too, when the files are named 1.png, 2.png and so on.
        if 2 * len(cells) >= min(len(table), len(listing.images)):
            hits = [cell for cell in cells if finder.find(cell)]
            if 2 * len(hits) >= min(len(cells), len(listing.images)):
                has_suffix = suffix_of(hits[0]) in ENDINGS
                ranks[column] = has_suffix, bool(words(column) & FILE_WORDS), len(hits)
    if not ranks:
        return None
    file_column = max(ranks, key=ranks.__getitem__)
    others = [column for column in table.columns if column != file_column]
    only = others[0] if len(others) == 1 and not label and not has_class_folders else None
    return file_column, named or only


def _undecided(
    listing: Listing, found: list[LabelTable], usable: list[LabelTable], label: str
) -> InvalidInput:
    if usable:
        files = listed("/".join(table.place) for table in usable)
        return problem(listing.source, f"{files} all label its images. Keep only one of them here.")
    lack = f"has no column {quoted(label)}" if label else "no column is named as the label"
    return problem(
        listing.source,
        f"{quoted('/'.join(found[0].place))} lists the images, but {lack}. Its columns are "
        f"{listed(found[0].table.columns, 30)}. Name the one that holds the class with --label or "
        "task.label, or call it 'label'.",
    )


class _Labels(NamedTuple):
    by_image: dict[Parts, dict[str, str]]  # each label's key and spelling
    absent: list[str]
    ambiguous: list[str]


def _labels_of(found: LabelTable, finder: ImageFinder) -> _Labels:
    assert found.label_column
    labels = _Labels({}, [], [])
    cells = (found.table.text(name).to_pylist() for name in (found.file_column, found.label_column))
    for cell, value in zip(*cells, strict=True):
        if not (images := finder.find(cell)):
            labels.absent.append(cell)
        elif len(images) > 1:
            labels.ambiguous.append(cell)
        elif names.key(value) not in MISSING:
            labels.by_image.setdefault(images[0], {})[names.key(value)] = value.strip()
    return labels


def _cuts_across_folders(labels: _Labels, level: int) -> bool:
    """Then the folders are mere parts, unless they bear the labels' own names."""
    pairs = {(key, parts[level]) for parts, keys in labels.by_image.items() for key in keys}
    keys = {key for key, _ in pairs}
    return len(pairs) > len(keys) and not keys & {names.key(folder) for _, folder in pairs}


def _adopted(listing: Listing, found: LabelTable, labels: _Labels) -> dict[Parts, str]:
    source, file = listing.source, quoted("/".join(found.place))
    listing.others.remove(found.place)
    if suffix_of(found.file_column) in ENDINGS:
        raise problem(
            source,
            f"{file} has no header: it starts with the image {quoted(found.file_column)}. Add one, "
            "or name the columns with --column-names file,label or `column_names`.",
        )
    for text in found.warnings:
        warn(source, text.removeprefix(f"{listing.root}{os.sep}"))
    note(source, f"the classes are in the column {quoted(found.label_column)} of {file}.")
    for cell in labels.ambiguous:
        listing.faults.add(f"several images have this name. Give its whole path in {file}.", cell)
    for parts, keys in labels.by_image.items():
        if len(keys) > 1:
            listing.faults.add(f"{file} gives it several classes. Keep one.", "/".join(parts))
    if not labels.by_image and not listing.faults:
        raise problem(source, f"{file} has no label for any of the images. Fill them in.")
    if absent := labels.absent:
        count = counted(len(absent), "image")
        warn(source, f"{file} lists {count} not found here: {listed(absent, 5)}.")
    if bare := ["/".join(parts) for parts in listing.images if parts not in labels.by_image]:
        count = counted(len(bare), "image")
        warn(source, f"left out {count} with no label in {file}: {listed(bare, 5)}.")
    return {parts: next(iter(keys.values())) for parts, keys in labels.by_image.items()}
