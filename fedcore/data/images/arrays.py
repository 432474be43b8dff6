"""Pictures that come as one array: .npz files and torchvision's data sets."""

import contextlib
import sys
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedcore.data import limits
from fedcore.data.images.depth import FULL, require_range, scaled
from fedcore.data.images.faults import Unreadable
from fedcore.data.images.levels import SPLITS, TRAINING, words
from fedcore.data.images.pictures import PictureArray
from fedcore.data.messages import listed, problem, quoted, warn
from fedcore.samples import Array
from fedcore.settings.values import TORCHVISION
from fedcore.system.cache import cache_folder

CONTENT = "It needs `images` (uint8, N×H×W×C), `labels` and, for names, `classes`."
ROLES = {
    "images": ("images", "image", "imgs", "x", "data"),
    "labels": ("labels", "label", "y", "targets", "target"),
}
DATA_SETS = ["CIFAR10", "CIFAR100", "FashionMNIST", "KMNIST", "MNIST", "SVHN"]
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, MemoryError)


def read_npz(source: Path, files: list[Path], split: str, labelled: bool) -> PictureArray:
    """Several files are read as one. `split` is empty unless the user named one."""
    size = 0
    for path in files:
        with _readable(path), zipfile.ZipFile(path) as archive:
            size += sum(member.file_size for member in archive.infolist())
    limits.require(source, size, limits.NPZ_BYTES, "bytes", "Use a folder of images instead.")
    parts = [_read_one(path, split, labelled) for path in files]
    if len(parts) == 1:
        return replace(parts[0], path=source)
    if len({(part.array.shape[1:], part.array.dtype) for part in parts}) > 1:
        raise problem(source, "its files hold images of different sizes or depths. Use one kind.")
    classes = list(dict.fromkeys(name for part in parts for name in part.classes))
    labels = [np.array([*map(classes.index, part.classes)], int)[part.labels] for part in parts]
    images = np.concatenate([part.array for part in parts])
    return PictureArray(source, classes, np.concatenate(labels), files, images)


@contextlib.contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise problem(
            path, f"it cannot be read ({error}). Save plain arrays, not objects, with numpy.savez."
        ) from error


def _read_one(path: Path, split: str, labelled: bool) -> PictureArray:
    with _readable(path), np.load(path, allow_pickle=False) as file:
        keys = _keys(path, list(file), split)
        needed = ["images", "labels"] if labelled else ["images"]
        if absent := [name for name in needed if name not in keys]:
            raise problem(path, f"it lacks {listed(absent)}, and has {listed(file)}. {CONTENT}")
        arrays = {name: np.asarray(file[keys[name]]) for name in needed}
        names = np.asarray(file["classes"]) if labelled and "classes" in file else None
    images = channels_last(path, arrays["images"])
    if not labelled:
        return PictureArray(path, [], np.empty(0, int), [path], images)
    return PictureArray(path, *_classes(path, arrays["labels"], names, len(images)), [path], images)


def _keys(path: Path, keys: list[str], split: str) -> dict[str, str]:
    """The keys of the images and labels. MedMNIST has `train_images`, and Keras `x_train`."""
    splits: dict[str, dict[str, str]] = {}
    for role, spellings in ROLES.items():
        for spelling in spellings:
            for key in keys:
                rest = words(key) - {spelling}
                if spelling in words(key) and len(rest) <= 1 and rest <= SPLITS:
                    found = splits.setdefault("".join(rest), {})
                    found[role] = key if key == role else found.get(role, key)
    held = [name for name, found in splits.items() if "images" in found]
    if split and split.lower() not in held:
        others = (
            f"Use one of {listed(named)}" if (named := [*filter(None, held)]) else "It has none"
        )
        raise problem(path, f"there is no split {quoted(split)}. {others}.")
    if split or "" in held or not held:
        return splits.get(split.lower(), {})
    training = [name for name in held if name in TRAINING] or held
    if len(training) > 1:
        raise problem(path, f"it has the splits {listed(held)}. Name one, as {path / held[0]}.")
    if unread := [name for name in held if name not in training]:
        warn(
            path,
            f"its split {quoted(training[0])} is read, and not {listed(unread)}. "
            f"For another, name it, as {path / unread[-1]}.",
        )
    return splits[training[0]]


def channels_last(path: Path, images: Array) -> Array:
    found = images.shape
    if images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4 and found[3] > 4 and found[1] in (1, 3, 4):
        images = images.transpose(0, 2, 3, 1)
    if not images.size:
        raise problem(path, "it holds no images. Add at least one.")
    if images.ndim != 4 or images.shape[3] > 4 or images.dtype.kind not in "buif":
        raise problem(path, f"`images` is {images.dtype} of shape {found}. {CONTENT}")
    limits.require(path, len(images), limits.IMAGES, "images", "Use a sample of them.")
    limits.require(path, images.shape[1] * images.shape[2], limits.PIXELS, "pixels", "Shrink them.")
    try:
        return _whole_numbers(images)
    except Unreadable as error:
        raise problem(path, str(error)) from error


def _whole_numbers(images: Array) -> Array:
    """Bytes, or 16-bit values, which only a schema can scale."""
    if images.dtype in (np.uint8, np.uint16):
        return images
    if images.dtype.kind in "iu" and images.max() > 255:
        return require_range(images, 2**FULL - 1).astype(np.uint16)
    # Floats that stay under 16 but leave 0 to 1 are most likely normalised, and are refused.
    white = 1 if images.dtype.kind in "bf" and images.max() < 16 else 255
    return scaled(require_range(images, white), white)


def _classes(path: Path, labels: Array, names: Array | None, count: int) -> tuple[list[str], Array]:
    is_table = labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "buif"
    if is_table and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.shape not in ((count,), (count, 1)):
        raise problem(
            path,
            f"there are {count:,} images, but `labels` has shape {labels.shape}. Give one each.",
        )
    labels = labels.ravel()
    if labels.dtype.kind in "US":
        distinct, codes = np.unique(labels, return_inverse=True)
        return _texts(distinct), codes
    top = np.inf if names is None else names.size
    if (wrong := ~((labels >= 0) & (labels < top) & (labels == np.floor(labels)))).any():
        at = int(wrong.argmax())
        allowed = (
            "a whole number from 0" if names is None else f"from 0 to {top - 1}, as `classes` is"
        )
        raise problem(path, f"labels[{at}] is {labels[at]}. It must be {allowed}.")
    if names is not None:
        return _texts(names), labels.astype(np.int64)
    distinct, codes = np.unique(labels.astype(np.int64), return_inverse=True)
    return _texts(distinct), codes


def _texts(names: Array) -> list[str]:
    values = names.ravel().tolist()
    return [
        name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in values
    ]


def read_torchvision(path: Path) -> PictureArray:
    name, _, split = path.as_posix().removeprefix(TORCHVISION).partition("/")
    known = {known.lower(): known for known in DATA_SETS}.get(name.lower().replace("-", ""))
    if known is None:
        raise problem(path, f"{quoted(name)} is not one of {listed(DATA_SETS)}. Use class folders.")
    if split not in ("", "train", "test"):
        raise problem(path, f"there is no split {quoted(split)}. Use 'train' or 'test'.")

    try:
        from torchvision import datasets
    except ImportError as error:
        raise problem(
            path,
            "this needs torchvision, which is not installed here and is not in the participant "
            "binary. Install fedmerit with pip, or use class folders or an .npz file.",
        ) from error

    root = cache_folder("torchvision")
    part = {"split": split or "train"} if known == "SVHN" else {"train": split != "test"}
    try:
        # Standard output may be carrying JSON or predictions.
        with contextlib.redirect_stdout(sys.stderr):
            data = getattr(datasets, known)(root, download=True, **part)
    except (OSError, RuntimeError) as error:
        raise problem(
            path, f"it could not be downloaded ({error}). Copy torchvision's files into {root}."
        ) from error
    images = channels_last(path, np.asarray(data.data))
    files = sorted(file for file in root.rglob("*") if file.is_file())
    if known == "SVHN":
        return PictureArray(path, list("0123456789"), np.asarray(data.labels), files, images)
    # MNIST's names run '0 - zero', '1 - one', while anybody's folders are named '0', '1'.
    classes = [name.partition(" - ")[0] for name in data.classes]
    return PictureArray(path, classes, np.asarray(data.targets), files, images)
