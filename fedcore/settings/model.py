"""The [model] section."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, ValidationInfo, model_validator

from fedcore.messages.tasks import Architecture
from fedcore.models.names import CUSTOM, DEFAULT, check_model_name
from fedcore.record import Record
from fedcore.settings.values import DataPath


def _present(path: Path, info: ValidationInfo) -> Path:
    # Only in a user's file: a finished run stays readable when its inputs have moved.
    if info.context and not path.is_file():
        raise ValueError(f"there is no file at {path}")
    return path


File = Annotated[DataPath, AfterValidator(_present)]


class ModelSettings(Record):
    name: Annotated[str, AfterValidator(check_model_name)] = DEFAULT
    code: File | None = None
    weights: File | None = None
    private_weights: bool = False

    @property
    def architecture(self) -> Architecture:
        return Architecture(name=self.name)

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.name == CUSTOM and not self.code:
            raise ValueError("a custom model needs `code`, the Python file that defines it")
        if self.code and self.name != CUSTOM:
            raise ValueError(f'`code` needs name = "{CUSTOM}"')
        if self.private_weights and not self.weights:
            raise ValueError("`private_weights` needs `weights`")
        return self
