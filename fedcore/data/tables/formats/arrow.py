"""Tables whose columns have types: Parquet files and data frames."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from fedcore.data import limits
from fedcore.data.messages import going_on, problem, quoted
from fedcore.data.tables.formats.assembly import assemble, require_size
from fedcore.data.tables.formats.header import stated_names
from fedcore.data.tables.table import Table, as_text
from fedcore.samples import Array
from fedcore.settings.source import Source

_REPEATS = "It repeats a few values very often. Use fewer rows or columns, or save it as CSV."


def read_parquet(source: Source, content: bytes, packed: int) -> Table:
    path = source.path
    try:
        about = pa.parquet.read_metadata(pa.BufferReader(content))
        require_size(path, about.num_rows, about.num_columns)
        stored = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        values = 2 * about.num_rows * about.num_columns
        limits.require_in_proportion(path, packed, max(stored, values), _REPEATS)
        # A text that many cells share is stored once, and stays so until its size is known.
        with pa.parquet.ParquetFile(
            pa.BufferReader(content), metadata=about, read_dictionary=range(about.num_columns)
        ) as file:
            cells = file.read()
    except (pa.ArrowException, OSError) as error:
        raise problem(path, f"this is not valid Parquet ({error}). Export it again.") from error
    text = sum(_text_bytes(chunk) for column in cells.columns for chunk in column.chunks)
    limits.require_in_proportion(path, packed, text, _REPEATS)
    return from_arrow(source, cells)


def _text_bytes(cells: pa.Array) -> int:
    if not pa.types.is_dictionary(cells.type):
        return 0
    return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)


def from_arrow(source: Source, cells: pa.Table, rows: Array | None = None) -> Table:
    require_size(source.path, cells.num_rows, cells.num_columns)
    titles = stated_names(source, cells.num_columns) if source.column_names else cells.column_names
    kept = []
    for name, chunks in zip(titles, cells.columns, strict=True):
        with going_on():
            try:
                kept.append((name, _numbers_or_text(chunks)))
            except pa.ArrowException as error:
                raise problem(
                    source.path,
                    f"column {quoted(name)} holds {chunks.type}, not numbers, text or dates. "
                    "Flatten or remove it.",
                ) from error
    rows = np.arange(1, len(cells) + 1) if rows is None else rows
    return assemble(source, [name for name, _ in kept], [column for _, column in kept], rows, ",")


def _numbers_or_text(cells: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_decimal(cells.type) and cells.type.scale > 0:
        cells = cells.cast(pa.string()).cast(pa.float64())
    is_number = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    return (cells if is_number else as_text(cells)).combine_chunks()
