"""Where data is, and what its owner states about how to read it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from fedcore.record import Record
from fedcore.settings.values import DATABASE, STANDARD_INPUT, DataPath

# The kind of error whose input is never shown, since it may hold a password.
SOURCE_ERROR = "source"
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
# A path keeps only one of a URL's two slashes. One letter before the colon is a Windows drive.
_URL = re.compile(r"(?:[a-z][\w+]+:)+[/\\]", re.I)


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError("it should be a text encoding, like utf-8, cp1251 or shift_jis") from None
    return name


def _one_character(delimiter: str) -> str:
    character = _DELIMITERS.get(delimiter, delimiter)
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise ValueError("it should be tab, space, or one ASCII character other than a quote")
    return character


def _as_names(names: Any) -> Any:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


class Reading(Record):
    """What is left unset is taken from the file. Each description is a command's help."""

    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = Field(
        None, title="NAME", description="A text file's encoding, like cp1251."
    )
    delimiter: Annotated[str, AfterValidator(_one_character)] | None = Field(
        None, title="CHAR", description="What separates the cells: a character, tab or space."
    )
    decimal: Literal[".", ","] | None = Field(None, title=".|,", description="The decimal mark.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, title="dmy|mdy|ymd", description="How to read a date like 01/02/03."
    )
    sheet: str | None = Field(None, title="NAME", description="The workbook's sheet.")
    header_row: Annotated[int, Field(ge=1)] | None = Field(
        None, title="N", description="The number of the row that names the columns."
    )
    column_names: Annotated[list[str], BeforeValidator(_as_names), Field(min_length=1)] | None = (
        Field(None, title="A,B,C", description="The columns of a file that has no header.")
    )
    query: Annotated[str, Field(min_length=1)] | None = Field(
        None, title="SQL", description="Read its rows from an SQLite file, or from env:VARIABLE."
    )


class Source(Reading):
    """A file, a folder, a glob, `-` or `env:VARIABLE`. In settings, a path alone will do."""

    model_config = ConfigDict(hide_input_in_errors=True)

    path: DataPath

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        value = {"path": value} if isinstance(value, str | Path) else value
        if isinstance(value, dict) and _URL.match(str(value.get("path"))):
            raise PydanticCustomError(
                SOURCE_ERROR,
                "a URL is not read as a path. Download a file first. For a database, put the URL "
                "in an environment variable and give env:VARIABLE, which keeps the "
                "password out of settings and logs",
            )
        return value

    @model_validator(mode="after")
    def _check_query(self) -> Self:
        if str(self.path).startswith(DATABASE) and not self.query:
            raise PydanticCustomError(
                SOURCE_ERROR, "a database needs `query` or --query, like 'SELECT * FROM customers'"
            )
        if not re.fullmatch(rf"{DATABASE}\w+|(?!{DATABASE}).*", str(self.path), re.S):
            raise PydanticCustomError(SOURCE_ERROR, "env: is followed by a variable's name alone")
        if self.query and self.path == STANDARD_INPUT:
            raise PydanticCustomError(
                SOURCE_ERROR, "a query needs a database, and cannot be run on standard input"
            )
        return self

    def __str__(self) -> str:
        return str(self.path)


Data = Path | Source


def as_source(data: Data) -> Source:
    return data if isinstance(data, Source) else Source(path=data)
