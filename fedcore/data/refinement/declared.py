"""The operator's side: categories that the settings declare."""

from collections.abc import Mapping

from fedcore.data import names
from fedcore.data.messages import quoted
from fedcore.data.refinement.merging import with_values
from fedcore.errors import InvalidInput
from fedcore.messages.schema import Column, Schema


def with_declared(schema: Schema, declared: Mapping[str, list[str]]) -> Schema:
    """A declared column is used, however little the seed data has of it."""
    columns, places = list(schema.columns), names.positions(c.name for c in schema.columns)
    for name, values in declared.items():
        if (place := places.get(names.key(name))) is None:
            raise InvalidInput(
                f"task.categories names {quoted(name)}, but it takes only columns of a table, "
                "and not the label."
            )
        if (column := columns[place]).type == "ignored":
            column = Column(name=column.name, type="category")
        complete = column.complete and bool(values)  # an empty list says that there are more
        columns[place] = with_values(column, values).model_copy(update={"complete": complete})
    return schema.model_copy(update={"columns": columns})
