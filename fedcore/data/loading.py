"""Read a file or folder as a schema says."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from fedcore.data import names
from fedcore.data.images.arrays import channels_last
from fedcore.data.images.pictures import PictureArray, PictureFiles, Pictures
from fedcore.data.messages import all_problems, going_on, problem
from fedcore.data.sources import file_errors, open_for
from fedcore.data.tables.encoding import encode_features, encode_labels
from fedcore.data.tables.formats.arrow import from_arrow
from fedcore.data.tables.identifiers import named_like_id
from fedcore.data.tables.labels import labelled_rows
from fedcore.data.tables.table import Table
from fedcore.messages.schema import Schema
from fedcore.pretrained.features import standardised_features
from fedcore.samples import Array, Samples
from fedcore.settings.source import Source
from fedcore.text import printable


class DataFrame(Protocol):
    """A table of pandas, Polars or Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


InMemory = Array | Mapping[str, Any] | DataFrame
AnyData = str | PathLike[str] | Source | InMemory


@dataclass(frozen=True)
class Inputs:
    """Samples to classify. `id_name` and `ids` are empty for an array of images."""

    features: Array
    id_name: str
    ids: list[str]

    def __len__(self) -> int:
        return len(self.features)


@all_problems()
def load_samples(data: AnyData, schema: Schema) -> Samples:
    samples = encode(open_any(data, schema.of_files), schema.of_files)
    if schema.backbone and schema.image_before_backbone:
        return Samples(standardised_features(schema.backbone, samples.features), samples.labels)
    return samples


@all_problems()
def encode(source: Table | Pictures, schema: Schema) -> Samples:
    if isinstance(source, Table):
        labels = np.zeros(len(source), np.int64)
        with going_on():
            labels = encode_labels(source, schema.label, schema.classes)
    else:
        labels = source.labels_among(schema.classes)
        names.note_merged(source.path, "labels", source.classes)
    return Samples(_features(source, schema), labels)


@all_problems()
def load_inputs(data: AnyData, schema: Schema) -> Inputs:
    return _inputs(open_any(data, schema, labelled=False), schema)


def open_any(data: AnyData, schema: Schema, labelled: bool = True) -> Table | Pictures:
    """Like `open_for`, and also for an array of images or a table's columns."""
    if isinstance(data, str | PathLike | Source):
        return open_for(data if isinstance(data, Source) else Path(data), schema, labelled)
    origin = Path("data")
    if schema.image:
        if labelled:
            raise problem(origin, "images in memory have no classes. Pass a folder or an .npz.")
        if not isinstance(data, np.ndarray):
            raise problem(origin, "the model takes images. Pass a path or a numpy array.")
        # Otherwise one colour image would pass for as many narrow grey ones as it has rows.
        if data.ndim == 3 and data.shape[2] <= 4:
            data = data[None]
        images = channels_last(origin, data[None] if data.ndim == 2 else data)
        return PictureArray(origin, [], np.empty(0, int), [], images)
    try:
        cells = pa.table(data)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise problem(
            origin, f"the model takes a path, a data frame or a dict of equal columns ({error})."
        ) from error
    table = from_arrow(Source(path=origin), cells)
    return labelled_rows(table, schema.label) if labelled else table


def _inputs(source: Table | Pictures, schema: Schema) -> Inputs:
    features = _features(source, schema)
    if isinstance(source, PictureFiles):
        ids = [printable(source.name(at)) for at in range(len(source))]
        return Inputs(features, "file", ids)
    if isinstance(source, Table) and (name := _id_column(source, schema)):
        return Inputs(features, name, source.text(name).to_pylist())
    if isinstance(source, Table):  # empty rows are skipped, so position alone would mislead
        return Inputs(features, "row", source.row_names())
    return Inputs(features, "", [])


def _features(source: Table | Pictures, schema: Schema) -> Array:
    if isinstance(source, Table):
        return encode_features(source, schema)
    assert schema.image
    with file_errors(source.path):
        return source.fitted(schema.image)


def _id_column(table: Table, schema: Schema) -> str | None:
    """The schema's ID column, else an unused one that is named like an ID or never repeats."""
    used = {table.find(name) for name in (schema.label, *(c.name for c in schema.used_columns))}
    unused = [name for name in table.columns if name not in used]
    left_out = {table.find(column.name) for column in schema.columns}
    candidates = chain(
        [table.find(schema.id_column)],
        (name for name in unused if named_like_id(name)),
        (n for n in unused if n in left_out and len(table.columns[n].unique()) == len(table)),
    )
    return next(filter(None, candidates), None)
