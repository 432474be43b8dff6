"""Choose the reader for a path."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedcore.data.images.opening import holds_images, open_images
from fedcore.data.images.pictures import Pictures
from fedcore.data.messages import problem
from fedcore.data.tables.files import read_table
from fedcore.data.tables.labels import labelled_rows
from fedcore.data.tables.table import Table
from fedcore.messages.schema import Schema
from fedcore.settings.source import Data, as_source


@contextmanager
def file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise problem(error.filename or path, "there is no such file or folder.") from error
    except OSError as error:
        raise problem(error.filename or path, f"{error.strerror or error}.") from error


def open_source(
    data: Data, label: str = "", schema: Schema | None = None, labelled: bool = True
) -> Table | Pictures:
    source = as_source(data)
    path, columns = source.path, [column.name for column in schema.columns] if schema else []
    with file_errors(path):
        if not source.query and holds_images(path):
            return open_images(source, label, schema, labelled)
        table = read_table(source, [label, *columns], keep_order=not labelled)
    return labelled_rows(table, label) if labelled else table


def open_for(data: Data, schema: Schema, labelled: bool = True) -> Table | Pictures:
    source = open_source(data, schema.label, schema, labelled)
    if isinstance(source, Table) == bool(schema.image):
        found, wanted = ("a table", "images") if schema.image else ("images", "a table")
        raise problem(source.path, f"this is read as {found}, but the model takes {wanted}.")
    return source
