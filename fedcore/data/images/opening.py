"""Tell image sets from tables, and choose their reader."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from fedcore.data.images import archives
from fedcore.data.images.arrays import read_npz, read_torchvision
from fedcore.data.images.folders import LAYOUT, read_folder
from fedcore.data.images.listing import TABLES, UNSUPPORTED, Listing, is_hidden, suffix_of
from fedcore.data.images.pictures import PictureFiles, Pictures
from fedcore.data.images.pixels import SUFFIXES
from fedcore.data.messages import listed, problem
from fedcore.messages.schema import Schema
from fedcore.settings.source import Source
from fedcore.settings.values import is_torchvision
from fedcore.system.patterns import fixed_part, is_pattern, matches, outer_file

IMAGE_FILES = SUFFIXES | UNSUPPORTED | {".npz"}
SAMPLED_FILES = 200
SAMPLED_BYTES = 2**27


def holds_images(path: Path) -> bool:
    if is_torchvision(path) or _is_npz(file := outer_file(path)):
        return True
    if file.is_file() and archives.is_archive(file):
        with archives.members(file) as members:
            pictures, tables = _sampled(map(archives.parts_of, _first_members(file, members)))
    elif path.is_dir() or is_pattern(path):
        tops = [path] if path.is_dir() else matches(path)
        pictures, tables = _sampled((name,) for top in tops for name in _names_in(top))
    else:
        return path.suffix.lower() in IMAGE_FILES
    # A folder with neither gets the message that says how to lay out images.
    return 2 * pictures > tables or (path.is_dir() and not tables)


def open_images(
    source: Source, label: str = "", schema: Schema | None = None, labelled: bool = True
) -> Pictures:
    """`label` is a column of the table beside the images, if there is one."""
    path = source.path
    if is_torchvision(path):
        return read_torchvision(path)
    file = outer_file(path)
    inside = path.relative_to(file)
    if file.is_file() and archives.is_archive(file):
        listing = _in_archive(path, archives.unpacked(file), inside)
    elif path.is_dir():
        listing = Listing(path, path)
    elif _is_npz(file):
        files = sorted(matches(file)) if is_pattern(file) else [file]
        return read_npz(path, files or [file], inside.name, labelled)
    elif is_pattern(path):
        listing = _matching(path, path)
    else:
        path.stat()
        if path.suffix.lower() in UNSUPPORTED:
            raise problem(path, "this image format is not read. Convert it to PNG or JPEG.")
        if labelled:
            raise problem(path, f"a single image has no class. {LAYOUT}")
        return PictureFiles(path, [], np.empty(0, int), [path], path.parent)
    if schema:
        return read_folder(listing, source, schema.label, schema.classes, labelled)
    return read_folder(listing, source, label, [], labelled)


def _is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz" and not path.is_dir()


def _matching(source: Path, pattern: Path) -> Listing:
    root = fixed_part(pattern)
    return Listing(source, root, (match.parts[len(root.parts) :] for match in matches(pattern)))


def _in_archive(source: Path, folder: Path, inside: Path) -> Listing:
    place = folder / inside
    if ".." not in inside.parts:
        if place.is_dir():
            return Listing(source, place)
        if is_pattern(place):
            return _matching(source, place)
    held = listed(sorted(entry.name for entry in folder.iterdir()))
    raise problem(source, f"the archive has no such folder. It holds {held}.")


def _first_members(archive: Path, members: Iterable[archives.Member]) -> Iterator[archives.Member]:
    """To pass over a member of a tar file, it must be unpacked, however large it is."""
    size = 0
    for member in members:
        yield member
        size += member.size
        if size > SAMPLED_BYTES and archive.suffix.lower() != ".zip":
            return


def _names_in(path: Path) -> Iterator[str]:
    yield path.name
    for _, folders, files in os.walk(path, followlinks=True):
        folders[:] = [folder for folder in folders if not is_hidden(folder)]
        yield from files


def _sampled(paths: Iterable[tuple[str, ...]]) -> tuple[int, int]:
    """How many of the first files are images, and how many are tables."""
    suffixes = (suffix_of(parts[-1]) for parts in paths if parts and not any(map(is_hidden, parts)))
    known = IMAGE_FILES | TABLES | {".gz"}
    first = list(islice((suffix for suffix in suffixes if suffix in known), SAMPLED_FILES))
    pictures = sum(suffix in IMAGE_FILES for suffix in first)
    return pictures, len(first) - pictures
