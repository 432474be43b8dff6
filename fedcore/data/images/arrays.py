"""Pictures that come as one array: .npz files and torchvision's data sets."""

import contextlib
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np

from fedcore.data import limits
from fedcore.data.images.pictures import PictureArray
from fedcore.data.images.pixels import to_bytes
from fedcore.data.messages import listed, problem, quoted
from fedcore.samples import Array
from fedcore.settings.values import TORCHVISION
from fedcore.system.cache import cache_folder

CONTENT = "It needs `images` (uint8, N×H×W×C), `labels` and, for names, `classes`."
DATA_SETS = ["CIFAR10", "CIFAR100", "FashionMNIST", "KMNIST", "MNIST", "SVHN"]
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, MemoryError)


def read_npz(path: Path, labelled: bool) -> PictureArray:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        limits.require(path, size, limits.NPZ_BYTES, "bytes", "Use a folder of images instead.")
        with np.load(path, allow_pickle=False) as file:
            needed = ["images", "labels"] if labelled else ["images"]
            if absent := [name for name in needed if name not in file]:
                raise problem(path, f"it lacks {listed(absent)}, and has {listed(file)}. {CONTENT}")
            wanted = [*needed, "classes"] if labelled else needed
            arrays = {name: np.asarray(file[name]) for name in wanted if name in file}
    except _DAMAGE as error:
        raise problem(
            path, f"it cannot be read ({error}). Save plain arrays, not objects, with numpy.savez."
        ) from error
    images = channels_last(path, arrays["images"])
    if not labelled:
        return PictureArray(path, [], np.empty(0, int), [path], images)
    classes, labels = _classes(path, arrays["labels"], arrays.get("classes"), len(images))
    return PictureArray(path, classes, labels, [path], images)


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
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind in "bf" and images.max() <= 1:
        return to_bytes(path, images, 1)
    if images.dtype == np.uint16 and images.max() > 255:
        return to_bytes(path, images, 65_535)
    if images.dtype.kind == "f" and images.max() < 16:
        return to_bytes(path, images, 1)  # Normalised, most likely: refused with the range.
    return to_bytes(path, images, 255)


def _classes(path: Path, labels: Array, names: Array | None, count: int) -> tuple[list[str], Array]:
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
