"""Reading `federation.toml`, with errors in the words of the file."""

import difflib
import tomllib
import typing
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fedcore.errors import InvalidInput
from fedcore.settings import Settings
from fedcore.settings.source import SOURCE_ERROR

MAX_BYTES = 4 << 20


def load_settings(path: Path) -> Settings:
    if not path.is_file():
        raise InvalidInput(f"There is no settings file at {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InvalidInput(f"{path} is over {MAX_BYTES >> 20} MiB, too large for a settings file.")
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"{path} is not TOML in UTF-8: {error}") from None
    return parse_settings(document, path.parent, str(path))


def parse_settings(document: dict[str, Any], folder: Path, origin: str = "settings") -> Settings:
    """Paths in `document` are relative to `folder`."""
    try:
        return Settings.model_validate(document, context={"folder": folder})
    except ValidationError as error:
        raise InvalidInput(f"{origin}: {_explain(error.errors()[0])}") from None


def _explain(error: ErrorDetails) -> str:
    # Pydantic names the members of a union in the location, which mean nothing in the file.
    place = [
        part for part in error["loc"] if not str(part).startswith(("constrained-", "literal["))
    ]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place)[1:]
    if error["type"] == "extra_forbidden":
        known = _keys_under(place[:-1])
        close = difflib.get_close_matches(str(place[-1]).lower(), known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"Known here: {', '.join(known)}."
        return f"{key} is not a setting. {hint}"
    if error["type"] == SOURCE_ERROR:
        return f"{key}: {error['msg']}."
    if error["type"] == "missing":
        return f"{key} is missing."
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{key} is {error['input']!r}, but {message}." if key else f"{message}."


def _keys_under(place: list[str | int]) -> list[str]:
    section: Any = Settings
    for part in place:
        if isinstance(part, str):
            annotation = section.model_fields[part].annotation
            section = (*typing.get_args(annotation), annotation)[0]
    return list(section.model_fields)
