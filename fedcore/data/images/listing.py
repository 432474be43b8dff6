"""Find the pictures in a folder, or among the matches of a pattern."""

import os
from collections.abc import Iterable
from pathlib import Path

from fedcore.data import limits
from fedcore.data.images.faults import Faults
from fedcore.data.images.pixels import SUFFIXES
from fedcore.data.messages import listed, note, warn
from fedcore.text import counted

Parts = tuple[str, ...]  # a path below the root

# Pictures that cannot be decoded. Skipping them as stray files would lose samples.
UNSUPPORTED = {".heic", ".heif", ".jxl", ".dcm", ".dng", ".cr2", ".nef"}
TABLES = {".csv", ".tsv", ".xlsx", ".parquet", ".pq", ".jsonl"}
SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


def suffix_of(name: str) -> str:
    return "." + name.rpartition(".")[2].lower() if "." in name else ""


def is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name.lower() in SYSTEM_FILES


def tables_in(folder: Path) -> list[Path]:
    found = (file for file in folder.iterdir() if suffix_of(file.name) in TABLES)
    return sorted(file for file in found if file.is_file() and not is_hidden(file.name))


class Listing:
    """`source` is what the user named, and `root` is the folder that holds its files."""

    def __init__(self, source: Path, root: Path, matches: Iterable[Parts] | None = None) -> None:
        self.source, self.root, self.faults = source, root, Faults(source)
        self.is_picked = matches is not None
        self.images: list[Parts] = []
        self.folders: list[Parts] = []
        self.others: list[Parts] = []
        self._hidden: list[Parts] = []
        if matches is None:
            self._visit((), frozenset())
        else:
            self._pick(sorted(set(matches)))

    def tables(self, level: int) -> list[Parts]:
        """Those that lie in so many folders."""
        return [p for p in self.others if len(p) == level + 1 and suffix_of(p[-1]) in TABLES]

    def note_skipped(self) -> None:
        hidden, stray = (list(map("/".join, found)) for found in (self._hidden, self.others))
        if hidden:
            count = counted(len(hidden), "hidden or system file")
            note(self.source, f"skipped {count}: {listed(hidden, 3)}.")
        if stray:
            count = counted(len(stray), "file")
            warn(self.source, f"skipped {count} of another kind: {listed(stray, 5)}.")

    def _pick(self, matches: list[Parts]) -> None:
        visited: Parts | None = None
        for parts in matches:
            if visited is None or parts[: len(visited)] != visited:
                is_folder = self.root.joinpath(*parts).is_dir()
                visited = parts if is_folder else None
                if any(map(is_hidden, parts)):
                    self._hidden.append(parts)
                elif is_folder:
                    self._visit(parts, frozenset())
                else:
                    self._add_file(parts)
        # A pattern picks the images, and need not match the table that labels them.
        self.others += sorted({(table.name,) for table in tables_in(self.root)} - {*self.others})

    def _visit(self, parts: Parts, ancestors: frozenset[Path]) -> None:
        folder = self.root.joinpath(*parts)
        if (real := folder.resolve()) in ancestors:
            self.faults.add(
                "this link leads back to a folder above it. Remove it.", "/".join(parts)
            )
            return
        self.folders.append(parts)
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        for entry in entries:
            inner = (*parts, entry.name)
            if is_hidden(entry.name):
                self._hidden.append(inner)
            elif entry.is_dir():
                self._visit(inner, ancestors | {real})
            else:
                self._add_file(inner)

    def _add_file(self, parts: Parts) -> None:
        if (suffix := suffix_of(parts[-1])) in SUFFIXES:
            self.images.append(parts)
            cure = "Use a sample of them."
            limits.require(self.source, len(self.images), limits.IMAGES, "images", cure)
        elif suffix in UNSUPPORTED:
            text = "this image format is not read. Convert it to PNG or JPEG."
            self.faults.add(text, "/".join(parts))
        else:
            self.others.append(parts)
