"""A run's inputs: their hashes, and copies of those that cannot be read again as they were."""

import hashlib
from pathlib import Path

from fedcore.settings import Settings
from fedcore.settings.paths import with_sources
from fedcore.settings.source import Source
from fedcore.settings.values import STANDARD_INPUT
from fedcore.system.files import sha256_of_file, write_durably
from fedcore.system.patterns import files_of, fixed_part, is_pattern, outer_file
from fedcore.system.run_folder import RunFolder

# A source, without how it is read.
Location = tuple[Path, str | None]


def location(source: Source) -> Location:
    return source.path, source.query


def is_file_source(source: Source) -> bool:
    return not source.query and source.path != STANDARD_INPUT


def digest_of(source: Source) -> str:
    """Of the names and contents of its files. Any other source has the hash of its copy."""
    if not is_file_source(source):
        return _digest_of_content(_content(source))
    root, files = files_of(source.path)
    files += [table for table in label_tables(source.path) if table not in files]
    return _digest([(file.relative_to(root), sha256_of_file(file)) for file in files])


def label_tables(path: Path) -> list[Path]:
    """A glob of images is also read with the tables in its folder, which it need not match."""
    if not is_pattern(outer_file(path)):
        return []
    from fedcore.data.images.listing import tables_in  # What reads data is slow to import.
    from fedcore.data.images.opening import holds_images

    return tables_in(fixed_part(path)) if path.suffix != ".npz" and holds_images(path) else []


def with_copies(settings: Settings, folder: RunFolder) -> Settings:
    """The centre's services then need no database. A listed site runs its own query."""
    task = settings.task
    central = {location(source) for source in (*task.seed_data, task.test_data) if source}

    def kept(source: Source) -> Source:
        is_kept = source.path == STANDARD_INPUT or location(source) in central
        return copied(source, folder) if is_kept else source

    return with_sources(settings, kept)


def copied(source: Source, folder: RunFolder) -> Source:
    """A file with the rows of a query, or with what was piped in."""
    if is_file_source(source):
        return source
    content = _content(source)
    path = copy_path(source, _digest_of_content(content), folder)
    write_durably(path, content)
    if source.query:
        return Source(path=path, decimal=source.decimal, date_order=source.date_order)
    return source.model_copy(update={"path": path})


def copy_path(source: Source, digest: str, folder: RunFolder) -> Path:
    name = f"query-{digest[:12]}.csv" if source.query else f"piped-{digest[:12]}"
    return folder.root / "data" / name


def _content(source: Source) -> bytes:
    # What reads data is slow to import.
    from fedcore.data.sources import file_errors
    from fedcore.data.tables.formats.unpacking import standard_input

    if not source.query:
        return standard_input()
    from fedcore.data.tables.formats.database import query_as_csv

    with file_errors(source.path):
        return query_as_csv(source)


def _digest_of_content(content: bytes) -> str:
    return _digest([(Path(), hashlib.sha256(content).hexdigest())])


def _digest(files: list[tuple[Path, str]]) -> str:
    parts = (bytes(name) + b"\0" + bytes.fromhex(sha256) for name, sha256 in files)
    return hashlib.sha256(b"".join(parts)).hexdigest()
