"""`model.safetensors`: the final model, with all that is needed to use it."""

import json
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator
from safetensors import SafetensorError, safe_open

from fedcore.errors import InvalidInput
from fedcore.messages.schema import Schema
from fedcore.messages.tasks import Architecture
from fedcore.models.tensors import Tensors, file_pieces, read_tensors
from fedcore.pretrained.merging import whole_model
from fedcore.record import Record

FORMAT = 2
# safetensors orders several keys at random, and equal models should hash alike.
METADATA_KEY = "fedmerit"


class ModelCard(Record):
    format: int = FORMAT
    data_schema: Schema
    architecture: Architecture
    # Of the federation's samples. Empty in format 1, and for a run that began with that format.
    class_shares: list[Annotated[float, Field(gt=0)]] = []
    # Whether training kept the class shares out of the network's logits.
    balance_classes: bool = False

    @model_validator(mode="after")
    def _a_share_for_each_class(self) -> Self:
        if len(self.class_shares) not in (0, len(self.data_schema.classes)):
            raise ValueError("there must be one share for each class")
        return self


def pack_model(tensors: Tensors, card: ModelCard) -> list[memoryview]:
    """A frozen backbone goes into the file too."""
    tensors, schema = whole_model(tensors, card.data_schema)
    card = card.model_copy(update={"data_schema": schema})
    return file_pieces(tensors, {METADATA_KEY: card.model_dump_json()})


def unpack_model(path: Path) -> tuple[Tensors, ModelCard]:
    if not (card := read_card(path)):
        raise _not_a_model(path)
    return read_tensors(path), card


def read_card(path: Path) -> ModelCard | None:
    """None for a safetensors file that no run wrote."""
    if not path.is_file():
        raise InvalidInput(f"There is no model file at {path}.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        if METADATA_KEY not in metadata:
            return None
        card = json.loads(metadata[METADATA_KEY])
        if card["format"] > FORMAT:
            raise InvalidInput(
                f"{path} has format {card['format']}, from a newer fedmerit. Upgrade."
            )
        found = ModelCard.model_validate(card)
        if (backbone := found.data_schema.backbone) and backbone.is_frozen:
            raise ValueError("it would rest on a file outside it")
        return found
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise _not_a_model(path) from None


def _not_a_model(path: Path) -> InvalidInput:
    return InvalidInput(f"{path} is not the model.safetensors of a fedmerit run.")
