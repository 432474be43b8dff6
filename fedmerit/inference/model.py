"""A trained model, away from its federation."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from fedcore.data import Inputs, load_inputs
from fedcore.data.loading import InMemory, encode_inputs
from fedcore.errors import InvalidInput
from fedcore.messages.schema import Schema
from fedcore.models.model_file import unpack_model
from fedcore.models.networks import blank_classifier
from fedcore.models.state_dict import set_state
from fedcore.samples import Array
from fedcore.system.progress import tracked
from fedcore.system.run_folder import Place, RunFolder
from fedcore.training.loop import predict_logits

PIECE_VALUES = 250_000  # probabilities in one piece
PIECE_IMAGES = 256


@dataclass(frozen=True)
class Predictions:
    """One row for each sample. `id_name` and `ids` are empty for an array of images."""

    classes: list[str]
    probabilities: NDArray[np.float32]
    id_name: str
    ids: list[str]

    def __len__(self) -> int:
        return len(self.probabilities)

    @property
    def labels(self) -> list[str]:
        return [self.classes[best] for best in self.probabilities.argmax(axis=1).tolist()]


@dataclass(frozen=True)
class Model:
    schema: Schema
    network: nn.Module

    @property
    def classes(self) -> list[str]:
        return self.schema.classes

    def predict(self, data: Place | InMemory) -> Predictions:
        """`data` is a path, an array of images, a dict of columns or a data frame."""
        return self._predict(self._read(data), slice(None))

    def predict_in_pieces(self, data: Place | InMemory) -> Iterator[Predictions]:
        """For answers too many to hold. All of `data` is checked before the first piece."""
        inputs = self._read(data)
        size = PIECE_IMAGES if self.schema.image else PIECE_VALUES // len(self.classes)
        firsts = range(0, len(inputs), size)
        for first in tracked(firsts, "Predicting", len(firsts)):
            yield self._predict(inputs, slice(first, first + size))

    def encode(self, data: Place | InMemory) -> Array:
        """What the exported model takes: float32 table rows, or uint8 N×H×W×C images."""
        return self._read(data).features

    def export(self, path: Place) -> tuple[Path, Path]:
        """Write ONNX to `path`, and its description as JSON beside it. Returns the two files."""
        from fedmerit.inference.onnx import write_onnx

        return write_onnx(self.network, self.schema, Path(path))

    def _read(self, data: Place | InMemory) -> Inputs:
        if isinstance(data, str | PathLike):
            return load_inputs(Path(data), self.schema)
        return encode_inputs(data, self.schema)

    def _predict(self, inputs: Inputs, rows: slice) -> Predictions:
        logits = torch.from_numpy(predict_logits(self.network, inputs.features[rows], exact=True))
        if not logits.isfinite().all():
            raise InvalidInput("The model gave answers that are not numbers, so it cannot be used.")
        probabilities = logits.softmax(dim=1).numpy()
        return Predictions(self.classes, probabilities, inputs.id_name, inputs.ids[rows])


def load_model(path: Place, *, model_code: Place | None = None) -> Model:
    """`path` is a run's folder or its model.safetensors. A custom model needs `model_code`."""
    file = RunFolder(Path(path)).model_file if Path(path).is_dir() else Path(path)
    tensors, card = unpack_model(file)
    code = None if model_code is None else Path(model_code)
    network = blank_classifier(card.data_schema, card.architecture, code)
    set_state(network, tensors)
    return Model(card.data_schema, network.eval())
