"""Decoded images that are too many for memory, and unpacked archives, kept on disk."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL

from fedcore.data.messages import note, problem
from fedcore.messages.schema import ImageShape
from fedcore.samples import Array
from fedcore.system.cache import cache_folder, remove, sweep

IN_MEMORY_BYTES = 256 * 2**20


def _fingerprint(files: Iterable[Path]) -> str:
    digest = hashlib.sha256(PIL.__version__.encode())
    # The decoding code is an input too. The change time catches edits that keep the file's date.
    for file in [*sorted(Path(__file__).parent.glob("*.py")), *files]:
        about = file.stat()
        facts = (file.name, about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns)
        digest.update(ascii(facts).encode())
    return digest.hexdigest()[:32]


def _sweep(folder: Path, owner: str, current: Path) -> None:
    sweep(folder)
    for outdated in set(folder.glob(f"{owner}*")) - {current}:
        with suppress(OSError):  # Another process may be sweeping too, or reading it.
            remove(outdated)


def _entry(kind: str, key: object, files: Iterable[Path], suffix: str) -> Path:
    """Its older versions are removed, with all that has long been unused."""
    folder = cache_folder(kind)
    owner = hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
    entry = folder / f"{owner}-{_fingerprint(files)}{suffix}"
    _sweep(folder, owner, entry)
    return entry


def require_space(source: Path, things: str, size: int, folder: Path) -> None:
    if shutil.disk_usage(folder).free < size:
        raise problem(
            source,
            f"{things} need {size / 1e9:.1f} GB more in {folder}. "
            "Free some space, or set FEDMERIT_CACHE to a folder on a larger disk.",
        )


def folder_for(archive: Path, fill: Callable[[Path], None]) -> Path:
    """`fill` is only called if the archive has changed."""
    entry = _entry("archives", archive.resolve(), [archive], ".files")
    if not entry.exists():
        note(archive, f"unpacking it into {entry.parent}.")
        with tempfile.TemporaryDirectory(".part", dir=entry.parent) as part:
            fill(Path(part))
            try:
                Path(part).rename(entry)
            except OSError:
                if not entry.exists():  # Otherwise another process was quicker.
                    raise
    os.utime(entry)
    return entry


def mapped(
    source: Path, files: Iterable[Path], count: int, image: ImageShape, pictures: Iterable[Array]
) -> Array:
    """A read-only uint8 array. `pictures` is only consumed if `files` have changed."""
    shape = (count, image.height, image.width, image.channels)
    entry = _entry("images", (source.resolve(), image), files, ".pixels")
    folder, size = entry.parent, int(np.prod(shape))
    if not entry.exists() or entry.stat().st_size != size:
        require_space(source, "the decoded images", size, folder)
        note(source, f"decoding {shape[0]:,} images into {folder} ({size / 1e9:.1f} GB).")
        handle, part = tempfile.mkstemp(".part", dir=folder)
        try:
            with os.fdopen(handle, "wb") as file:
                file.writelines(picture.tobytes() for picture in pictures)
                file.flush()
                os.fsync(handle)
            Path(part).replace(entry)
        finally:
            Path(part).unlink(missing_ok=True)
    entry.touch()
    return np.memmap(entry, np.uint8, "r", shape=shape)
