"""Take the schema from the seed data."""

from collections.abc import Sequence
from pathlib import Path

from fedcore.data import limits, names
from fedcore.data.images.pictures import Pictures, usual_shape
from fedcore.data.messages import all_problems, going_on, listed, problem, warn
from fedcore.data.sources import open_source
from fedcore.data.tables.columns import IDENTIFIER, infer_columns
from fedcore.data.tables.encoding import class_counts, label_column
from fedcore.data.tables.labels import require_classes
from fedcore.data.tables.table import Table
from fedcore.errors import InvalidInput
from fedcore.messages.schema import ImageFit, Schema
from fedcore.settings.source import Data


@all_problems()
def infer_schema(
    paths: Sequence[Data],
    *,
    label: str = "",
    image_size: int | None = None,
    image_fit: ImageFit | None = None,
    image_bits: int | None = None,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
) -> Schema:
    """Classes and columns are sorted by name, so the order within the files does not matter."""
    if not paths:
        raise InvalidInput("No seed data is given. Name at least one file or folder.")
    sources = [open_source(path, label) for path in paths]
    tables = [source for source in sources if isinstance(source, Table)]
    sets = [source for source in sources if isinstance(source, Pictures)]
    if tables and sets:
        raise problem(
            tables[0].path, f"it is a table, but {sets[0].path} holds images. Use one kind."
        )
    counts: dict[str, int] = {}
    with going_on():
        counts = count_classes(sources, label)
        _require_classes(sources[0].path, counts)
    if sets:
        image = usual_shape(sets, image_size, image_fit, image_bits)
        return Schema(classes=list(counts), image=image, label=label)
    return table_schema(tables, list(counts), label, ignore, categories)


def table_schema(
    tables: Sequence[Table],
    classes: list[str],
    label: str,
    ignore: Sequence[str],
    categories: Sequence[str],
) -> Schema:
    columns = infer_columns(tables, label, ignore, categories)
    identifiers = {column.name for column in columns if column.reason == IDENTIFIER}
    return Schema(
        classes=classes,
        label=label and label_column(tables[0], label),
        columns=columns,
        id_column=next((name for name in tables[0].columns if name in identifiers), ""),
    )


def count_classes(sources: Sequence[Table | Pictures], label: str) -> dict[str, int]:
    for source in sources:
        if isinstance(source, Table):
            require_classes(source, label_column(source, label))
    pairs = [
        pair
        for source in sources
        for pair in (
            class_counts(source, label) if isinstance(source, Table) else source.class_counts()
        )
    ]
    counts = names.merged(pairs)
    cure = "Check that the labels are classes, and merge the rarest."
    limits.require(sources[0].path, len(counts), limits.CLASSES, "classes", cure)
    names.note_merged(sources[0].path, "labels", (name for name, _ in pairs))
    return counts


def _require_classes(path: Path, counts: dict[str, int]) -> None:
    if absent := [name for name, count in counts.items() if not count]:
        raise problem(
            path,
            f"the seed data has no sample of {listed(absent)}. Add some, since sites are "
            "examined on every class, or remove the class.",
        )
    if len(counts) < 2:
        raise problem(
            path, f"the seed data has only the class {listed(counts)}. Add every other class."
        )
    if single := [name for name, count in counts.items() if count == 1]:
        warn(path, f"only one sample has the class {listed(single)}. Correct it, or add more.")
