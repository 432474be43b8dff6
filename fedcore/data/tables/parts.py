"""One table from many files: those that a glob matches, or a folder of Parquet files."""

from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from fedcore.data import limits
from fedcore.data.messages import going_on, listed, note, problem
from fedcore.data.tables.formats.assembly import NoRows, joined, require_size
from fedcore.data.tables.table import Table
from fedcore.settings.source import Source
from fedcore.system.patterns import files_of, is_pattern
from fedcore.text import counted, printable

PARQUET = {".parquet", ".parq", ".pq"}
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# These keep replaced and deleted rows in their Parquet files, and only their logs tell which.
LOGGED_TABLES = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Hudi",
    "metadata/*.metadata.json": "Iceberg",
}


def is_parquet_file(path: Path) -> bool:
    return path.suffix.lower() in PARQUET


def read_parts(source: Source, read: Callable[[Source], Table]) -> Table:
    root, files = _data_files(source.path)
    size = sum(file.stat().st_size for file in files)
    limits.require(source.path, size, limits.TABLE_BYTES, "bytes", "Use fewer files.")
    tables: list[Table] = []
    empty: list[Path] = []
    rows = held = 0
    for file in files:
        with going_on():
            try:
                table = read(source.model_copy(update={"path": file}))
            except NoRows:  # Spark writes such parts, and a month may have had no cases.
                empty.append(file.relative_to(root))
                continue
            for name, value in _partition(root, file).items():
                if not table.find(name):
                    table = table.with_column(name, pa.repeat(value, len(table)))
            _require_same_columns(table, tables[0] if tables else table)
            tables.append(table)
            rows += len(table)
            held += sum(cells.nbytes for cells in table.columns.values()) // 4
        require_size(source.path, rows, 0)
        limits.require_in_proportion(source.path, size, held, "Use fewer files, or unpack them.")
    if not rows:
        raise problem(source.path, "none of its files gives any row.")
    note(source.path, f"read {counted(len(tables), 'file')}.")
    if empty:
        note(
            source.path, f"skipped {counted(len(empty), 'file')} with no rows: {listed(empty, 3)}."
        )
    columns = {
        name: joined([one.columns[one.require(name, "")] for one in tables], source.decimal)
        for name in tables[0].columns
    }
    delimiters = {table.delimiter for table in tables}
    return Table(
        source.path,
        columns,
        np.concatenate([table.rows for table in tables]),
        delimiters.pop() if len(delimiters) == 1 else "",
        tables[0].reading,
        pa.DictionaryArray.from_arrays(
            np.repeat(np.arange(len(tables)), [len(table) for table in tables]),
            [printable(table.path.relative_to(root).as_posix()) for table in tables],
        ),
        frozenset[str]().union(*(table.guessed for table in tables)),
    )


def _data_files(path: Path) -> tuple[Path, list[Path]]:
    is_glob = is_pattern(path)
    root, files = files_of(path if is_glob else path / "**")  # which goes into linked folders too
    # A link such as `latest` leads to files that are there under another name as well.
    links_first = sorted(files, key=lambda file: -sum(map(Path.is_symlink, file.parents)))
    files = sorted({file.parent.resolve() / file.name: file for file in links_first}.values())
    for pattern, kind in LOGGED_TABLES.items():
        if any(root.glob(pattern)):
            raise problem(
                path,
                f"this is a table of {kind}, whose files may still hold deleted rows. "
                "Export its present rows as Parquet.",
            )

    def is_bookkeeping(file: Path) -> bool:
        """Like Spark's _SUCCESS and _temporary."""
        return any(part[0] == "_" and "=" not in part for part in file.relative_to(root).parts)

    files = [
        file
        for file in files
        if not is_bookkeeping(file) or (is_glob and file.suffix and file.parent == root)
    ]
    if is_glob:
        if not files:
            raise problem(path, "no file matches this pattern.")
        return root, files
    if not any(map(is_parquet_file, files)):
        example = path / f"*{files[0].suffix if files else ''}"
        raise problem(
            path, f"it holds no Parquet files. To join other tables, use a glob like '{example}'."
        )
    if others := [file.name for file in files if not is_parquet_file(file)]:
        note(
            path, f"skipped {counted(len(others), 'file')} other than Parquet: {listed(others, 3)}."
        )
    return root, list(filter(is_parquet_file, files))


def _partition(root: Path, file: Path) -> dict[str, str]:
    """Folders named like year=2024 give their files a column, also if `root` is one of them."""
    above = list(takewhile(lambda folder: "=" in folder, reversed(root.absolute().parts)))
    folders = [*reversed(above), *file.relative_to(root).parent.parts]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(name): "" if value == NO_VALUE else unquote(value) for name, value in pairs}


def _require_same_columns(table: Table, first: Table) -> None:
    if odd := [
        name
        for one, other in [(table, first), (first, table)]
        for name in one.columns
        if not other.find(name)
    ]:
        raise problem(
            table.path,
            f"only one of this file and {first.path.name} has the columns {listed(odd)}. "
            "Give every file the same columns, or narrow the pattern.",
        )
