"""One raw data set, to be dealt out to simulated sites."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from fedcore.data.images.depth import Depth
from fedcore.data.images.pictures import PictureArray, Pictures, usual_shape
from fedcore.data.inference import count_classes
from fedcore.data.sources import file_errors, open_source
from fedcore.data.tables.dates import count_dates, iso_dates, read_dates
from fedcore.data.tables.encoding import encode_labels, label_column
from fedcore.data.tables.numbers import count_numbers, read_numbers
from fedcore.data.tables.table import Table, matches
from fedcore.errors import InvalidInput
from fedcore.messages.schema import ImageFit
from fedcore.samples import Array
from fedcore.settings.source import Data

Distortion = Callable[[Array], Array]


class Dataset(ABC):
    """`classes` are in the order that a schema would give them."""

    classes: list[str]
    labels: NDArray[np.int64]
    is_images: bool

    def __len__(self) -> int:
        return len(self.labels)

    @abstractmethod
    def write(
        self, rows: Array, labels: Array, stem: Path, images: Distortion | None = None
    ) -> Path:
        """Write these rows, with one label each, to `stem` plus a suffix."""


class _ImageDataset(Dataset):
    is_images = True

    def __init__(
        self,
        source: Pictures,
        classes: list[str],
        size: int | None,
        fit: ImageFit | None,
        bits: int | None,
    ) -> None:
        self.classes, self.labels = classes, source.labels_among(classes)
        shape = usual_shape([source], size, fit, bits)
        if isinstance(source, PictureArray):
            self._images = source.as_bytes(Depth(shape.bits))
        else:
            self._images = source.fitted(shape)

    def write(
        self, rows: Array, labels: Array, stem: Path, images: Distortion | None = None
    ) -> Path:
        chosen = self._images[rows]
        return write_images(stem, images(chosen) if images else chosen, labels, self.classes)


class _TableDataset(Dataset):
    is_images = False

    def __init__(
        self, table: Table, classes: list[str], label: str, verbatim: Sequence[str]
    ) -> None:
        self.classes, self.labels = classes, encode_labels(table, label, classes)
        self._label = label_column(table, label)
        others = [name for name in table.columns if name != self._label]
        kept = {table.find(name) for name in verbatim}
        self._cells = pa.table(
            {
                name: table.text(name) if name in kept else _unambiguous(table, name)
                for name in others
            }
        )

    def write(
        self, rows: Array, labels: Array, stem: Path, images: Distortion | None = None
    ) -> Path:
        if images:
            raise InvalidInput("Pixel noise needs images, but the data is a table.")
        return write_table(stem, self._cells.take(rows), self._label, labels, self.classes)


def write_images(stem: Path, images: Array, labels: Array, classes: list[str]) -> Path:
    path = stem.with_name(f"{stem.name}.npz")
    np.savez(path, images=images, labels=np.asarray(labels, np.int64), classes=np.array(classes))
    return path


def write_table(stem: Path, cells: pa.Table, label: str, labels: Array, classes: list[str]) -> Path:
    path = stem.with_name(f"{stem.name}.csv")
    pa.csv.write_csv(cells.append_column(label, pa.array(classes).take(labels)), path)
    return path


def _unambiguous(table: Table, name: str) -> pa.Array:
    """Numbers and dates in plain form: a few rows may not show the whole file's conventions."""
    text = table.text(name)
    if matches(text, r"[^,./-]*|-\d+").all():
        return text
    numbers, filled = count_numbers(table, name)
    if count_dates(table, name) > filled / 2:
        return iso_dates(read_dates(table, name))
    if numbers == filled:
        return pa.array(read_numbers(table, name), from_pandas=True)
    return text


def open_dataset(
    data: Data,
    label: str = "",
    *,
    image_size: int | None = None,
    image_fit: ImageFit | None = None,
    image_bits: int | None = None,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
) -> Dataset:
    """The options are those of `infer_schema`. A folder's images are brought to one shape."""
    source = open_source(data, label)
    classes = [name for name, count in count_classes([source], label).items() if count]
    if isinstance(source, Table):
        return _TableDataset(source, classes, label, [*ignore, *categories])
    with file_errors(source.path):
        return _ImageDataset(source, classes, image_size, image_fit, image_bits)
