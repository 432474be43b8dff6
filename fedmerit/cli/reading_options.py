"""The options that say how to read a table, for every command that reads one."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from fedcore.errors import InvalidInput
from fedcore.settings.source import Reading, Source


class ReadingOptions(dict[str, str | None]):
    """By the names of their settings."""

    def of(self, path: Path) -> Source:
        try:
            return Source.model_validate({"path": path, **self})
        except ValidationError as error:
            first = error.errors()[0]
            why = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            if not first["loc"]:
                raise InvalidInput(f"{why[0].upper()}{why[1:]}.") from None
            option = str(first["loc"][0]).replace("_", "-")
            raise InvalidInput(f"--{option} is {first['input']!r}, but {why}.") from None


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Put an option for each field of `Reading` in the place of the parameter `reading`."""

    @wraps(command)
    def with_options(*first: Any, **arguments: Any) -> None:
        given = {name: arguments.pop(name, None) for name in Reading.model_fields}
        command(*first, **arguments, reading=ReadingOptions(given))

    own = [one for one in inspect.signature(command).parameters.values() if one.name != "reading"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                str | None,
                typer.Option(
                    f"--{name.replace('_', '-')}", metavar=field.title, help=field.description
                ),
            ],
        )
        for name, field in Reading.model_fields.items()
    ]
    vars(with_options)["__signature__"] = inspect.Signature([*own, *added])
    with_options.__annotations__ = {one.name: one.annotation for one in [*own, *added]}
    return with_options
