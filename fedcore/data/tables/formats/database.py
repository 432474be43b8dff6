"""The rows of an SQL query. A database's URL comes from the environment, and is never shown."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from types import NoneType
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import sqlalchemy
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError, SQLAlchemyError

from fedcore.data import limits
from fedcore.data.messages import all_problems, listed, problem
from fedcore.data.tables.formats.arrow import from_arrow
from fedcore.data.tables.formats.assembly import cell_text, column_text, joined, require_size
from fedcore.data.tables.table import Table
from fedcore.errors import InvalidInput
from fedcore.settings.source import Source
from fedcore.settings.values import DATABASE

BATCH_ROWS = 5_000
EXAMPLE = "postgresql://USER:PASSWORD@HOST/DATABASE"


def read_query(source: Source, sort: bool) -> Table:
    """A database returns rows in any order. Sorted, the same rows are always the same data."""
    assert source.query
    path, rows, size = source.path, 0, 0
    with _connection(path) as connection:
        streaming = connection.execution_options(stream_results=True, no_parameters=True)
        with closing(streaming.exec_driver_sql(source.query)) as result:
            titles = list(result.keys())
            pieces: list[list[pa.Array]] = [[] for _ in titles]
            for batch in result.partitions(BATCH_ROWS):
                for column, values in zip(pieces, zip(*batch, strict=True), strict=True):
                    column.append(_as_array(values, source.decimal))
                rows, size = rows + len(batch), size + sum(column[-1].nbytes for column in pieces)
                require_size(path, rows, len(titles))
                limits.require(path, size, limits.TABLE_BYTES, "bytes", "Select fewer rows.")
    if not rows:
        raise problem(path, "the query gives no rows.")
    places = list(map(str, range(len(titles))))
    cells = pa.table([joined(column, source.decimal) for column in pieces], names=places)
    if not sort:
        return from_arrow(source, cells.rename_columns(titles))
    order = pc.sort_indices(cells, [(place, "ascending") for place in places])
    return from_arrow(source, cells.take(order).rename_columns(titles), np.asarray(order) + 1)


@all_problems()
def query_as_csv(source: Source) -> bytes:
    """The same bytes for the same rows."""
    columns = read_query(source, sort=True).columns
    text = {name: column_text(cells, source.decimal) for name, cells in columns.items()}
    file = io.BytesIO()
    file.write("\ufeff".encode())
    pa.csv.write_csv(pa.table(text), file)
    return file.getvalue()


def query_needed(path: Path) -> InvalidInput:
    with _connection(path) as connection:
        about = sqlalchemy.inspect(connection)
        tables = about.get_table_names() + about.get_view_names()
    return problem(
        path,
        f"this is an SQLite database, with the tables {listed(tables)}. Choose rows with `query` "
        f"or --query, like 'SELECT * FROM {tables[0] if tables else 'customers'}'.",
    )


def _as_array(values: Sequence[Any], decimal: str | None) -> pa.Array:
    types = set(map(type, values)) - {NoneType}
    if Decimal in types:
        return _as_array(
            [_as_number(one) if type(one) is Decimal else one for one in values], decimal
        )
    if types == {str}:
        return pa.array(values, pa.string()).fill_null("")
    if float in types and types <= {int, float}:
        return pa.array([None if one is None else float(one) for one in values], pa.float64())
    if types <= {int} and max(map(abs, filter(None, values)), default=0) < 2**63:
        return pa.array(values, pa.int64())
    return pa.array([cell_text(one, decimal) for one in values], pa.string())


def _as_number(value: Decimal) -> int | float:
    """Long account numbers are kept as decimals, and a float would round them."""
    return int(value) if value.is_finite() and value == int(value) else float(value)


def _url(path: Path) -> sqlalchemy.URL:
    if not str(path).startswith(DATABASE):
        path.stat()
        return sqlalchemy.URL.create("sqlite", database=str(path))
    variable = str(path).removeprefix(DATABASE)
    if not (text := os.environ.get(variable, "").strip()):
        raise problem(path, f"the environment variable {variable} is not set. Set it to {EXAMPLE}.")
    # Otherwise the rest of a password would be taken for the host's name, and be looked up.
    if text.count("@") > 1:
        raise problem(path, "the URL has more than one @. Write one in a password as %40.")
    try:
        url = sqlalchemy.make_url(text)
    except (ArgumentError, ValueError):
        raise problem(path, f"the variable does not hold a URL like {EXAMPLE}.") from None
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    return url


@contextmanager
def _connection(path: Path) -> Iterator[sqlalchemy.Connection]:
    """Read-only where the database offers that. Nothing is ever committed."""
    url = _url(path)
    if url.drivername == "sqlite" and url.database and "uri" not in url.query:
        location = Path(url.database).absolute().as_uri()
        url = url.set(database=location, query={"mode": "ro", "uri": "true"})
    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except (ImportError, NoSuchModuleError) as error:
        raise problem(path, f"this database needs a driver ({error}). Install it.") from None
    except (SQLAlchemyError, TypeError, ValueError) as error:
        raise problem(path, f"the URL is not valid ({_without_secrets(error, url)}).") from None
    failure = "the database cannot be opened"
    try:
        with engine.connect() as connection:
            failure = "the query failed"
            yield connection.execution_options(postgresql_readonly=True)
    except (SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        raise problem(path, f"{failure}: {_without_secrets(error, url)}") from None


def _without_secrets(error: Exception, url: sqlalchemy.URL) -> str:
    cause = error.orig if isinstance(error, DBAPIError) else error.args[0]
    text = " ".join(str(cause).split("\nLINE ")[0].split())
    options = [value for values in url.normalized_query.values() for value in values]
    for secret in sorted(filter(None, [url.password, url.username, *options]), key=len)[::-1]:
        forms = "|".join(map(re.escape, {secret, quote(secret, safe="")}))
        text = re.sub(rf"(?<![^\W_])(?:{forms})(?![^\W_])", "***", text)
    return text
