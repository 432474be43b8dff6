"""Zip and tar files of images. They are unpacked into the cache, and then read as folders."""

import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from fedcore.data import limits
from fedcore.data.images import cache
from fedcore.data.images.listing import Parts
from fedcore.data.messages import problem, quoted

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
# zipfile raises RuntimeError for a password, and for a method of compression that it lacks.
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    UnicodeDecodeError,
)


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None  # None for a link or a device


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVES)


@contextmanager
def members(archive: Path) -> Iterator[Iterator[Member]]:
    """All but the folders. Each must be opened before the next is asked for."""
    try:
        if archive.suffix.lower() == ".zip":
            # macOS writes names in UTF-8 without saying so.
            with zipfile.ZipFile(archive, metadata_encoding="utf-8") as zipped:
                yield (
                    Member(entry.filename, entry.file_size, partial(zipped.open, entry))
                    for entry in zipped.infolist()
                    if not entry.filename.endswith(("/", "\\"))
                )
        else:
            with tarfile.open(archive) as tar:
                yield _tar_members(tar)
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise problem(
            archive, f"it cannot be unpacked ({cause}). Unpack it yourself, and name the folder."
        ) from error


def _tar_members(tar: tarfile.TarFile) -> Iterator[Member]:
    """A hard link claims no size, but unpacks to the earlier file that it names."""
    files: dict[str, tarfile.TarInfo] = {}
    for entry in tar:
        if entry.isfile():
            files[entry.name] = entry
        if file := files.get(entry.linkname if entry.islnk() else entry.name):
            yield Member(entry.name, file.size, partial(tar.extractfile, file))
        elif not entry.isdir():
            yield Member(entry.name, 0, None)


def parts_of(member: Member) -> Parts:
    """Some Windows programs write backslashes."""
    return tuple(
        part for part in member.name.replace("\\", "/").split("/") if part not in ("", ".")
    )


def unpacked(archive: Path) -> Path:
    return cache.folder_for(archive, partial(_unpack, archive))


def _unpack(archive: Path, folder: Path) -> None:
    total, packed = 0, archive.stat().st_size
    with members(archive) as found:
        for count, member in enumerate(found, 1):
            limits.require(archive, count, limits.IMAGES, "files", "Use a sample of them.")
            total += member.size
            most = max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * packed)
            limits.require(archive, total, most, "unpacked bytes", "Unpack it yourself.")
            cache.require_space(archive, "its files", member.size, folder)
            target = folder.joinpath(*(parts := parts_of(member)))
            if not member.open or ".." in parts or folder not in target.parents:
                raise problem(
                    archive,
                    f"{quoted(member.name)} is a link, or lies outside the archive. "
                    "Pack the files themselves.",
                )
            if target.exists():
                raise problem(archive, f"it holds {quoted(member.name)} twice. Rename one.")
            os.utime(folder)  # or the cache would take a long unpacking for an abandoned one
            target.parent.mkdir(parents=True, exist_ok=True)
            content = member.open()
            assert content
            with content, target.open("wb") as file:
                shutil.copyfileobj(content, file)
