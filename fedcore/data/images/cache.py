"""Decoded images that are too many for memory, kept on disk and mapped."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL

from fedcore.data.messages import note, problem
from fedcore.messages.schema import ImageShape
from fedcore.samples import Array
from fedcore.system.cache import cache_folder, sweep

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
            outdated.unlink()


def mapped(
    source: Path, files: Iterable[Path], count: int, image: ImageShape, pictures: Iterable[Array]
) -> Array:
    """A read-only uint8 array. `pictures` is only consumed if `files` have changed."""
    folder = cache_folder("images")
    shape = (count, image.height, image.width, image.channels)
    owner = hashlib.sha256(ascii((source.resolve(), image)).encode()).hexdigest()[:16]
    entry, size = folder / f"{owner}-{_fingerprint(files)}.pixels", int(np.prod(shape))
    _sweep(folder, owner, entry)
    if not entry.exists() or entry.stat().st_size != size:
        if shutil.disk_usage(folder).free < size:
            raise problem(
                source,
                f"the decoded images need {size / 1e9:.1f} GB in {folder}. "
                "Free some space, or set FEDMERIT_CACHE to a folder on a larger disk.",
            )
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
