"""The files that a data path stands for: it may be a glob, or lead into an archive."""

import glob
from collections.abc import Iterator
from pathlib import Path


def outer_file(path: Path) -> Path:
    """The file that a path such as photos.zip/train leads into, or else the path itself."""
    return next((parent for parent in path.parents if parent.is_file()), path)


def is_pattern(path: Path) -> bool:
    return not path.exists() and glob.escape(rest := _varying_part(path)) != rest


def fixed_part(pattern: Path) -> Path:
    """The longest start that exists, so that brackets in a folder's name are no pattern."""
    return next((parent for parent in pattern.parents if parent.is_dir()), Path(pattern.anchor))


def matches(pattern: Path) -> Iterator[Path]:
    root = fixed_part(pattern)
    # Path.glob would take in hidden files, and its ** would pass over linked folders.
    found = glob.iglob(_varying_part(pattern), root_dir=root, recursive=True)  # noqa: PTH207
    return (root / match for match in found)


def files_of(path: Path) -> tuple[Path, list[Path]]:
    """Where the files of a file, a folder or a glob start, and those files but for hidden ones."""
    path = outer_file(path)
    root, tops = (fixed_part(path), matches(path)) if is_pattern(path) else (path, iter([path]))
    found = {file for top in tops for file in (top, *top.rglob("*"))}
    return root, sorted(
        file
        for file in found
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(root).parts)
    )


def _varying_part(pattern: Path) -> str:
    return str(pattern.relative_to(fixed_part(pattern)))
