"""A trained model, away from its federation."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import NDArray
from torch import nn

from fedcore.data import Inputs, load_inputs, load_samples, names
from fedcore.data.loading import AnyData
from fedcore.data.messages import listed, quoted
from fedcore.errors import InvalidInput
from fedcore.evaluation.probabilities import Decision, decide, log_prior, softmax
from fedcore.messages.schema import Schema
from fedcore.models.model_file import ModelCard, unpack_model
from fedcore.models.networks import blank_classifier
from fedcore.models.state_dict import set_state
from fedcore.samples import Array
from fedcore.system.device_choice import computing_on
from fedcore.system.progress import tracked
from fedcore.system.run_folder import Place, RunFolder
from fedcore.training.loop import predict_logits
from fedmerit.inference.evaluation import Evaluation, evaluation_of
from fedmerit.inference.explanation import Explanation, explain_rows

PIECE_VALUES = 250_000  # probabilities in one piece
PIECE_IMAGES = 256
PIECE_EXPLANATIONS = 4096


@dataclass(frozen=True)
class Predictions:
    """One row for each sample. `id_name` and `ids` are empty for an array of images."""

    classes: list[str]
    probabilities: NDArray[np.float32]
    id_name: str
    ids: list[str]
    answers: NDArray[np.int64]  # positions in `classes`
    explanation: Explanation | None = None

    def __len__(self) -> int:
        return len(self.probabilities)

    @property
    def labels(self) -> list[str]:
        return [self.classes[answer] for answer in self.answers.tolist()]


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: nn.Module

    @property
    def schema(self) -> Schema:
        return self.card.data_schema

    @property
    def classes(self) -> list[str]:
        return self.schema.classes

    @property
    def class_shares(self) -> list[float]:
        return self.card.class_shares

    def predict(
        self, data: AnyData, *, decision: Decision = "likeliest", explain: bool | str = False
    ) -> Predictions:
        """`data` is a path, a `Source`, an array of images, a dict of columns or a data frame.

        `explain` is True to explain each answer, or the class to explain in every row.
        """
        self._check(decision, explain)
        return self._predict(load_inputs(data, self.schema), slice(None), decision, explain)

    def predict_in_pieces(
        self, data: AnyData, *, decision: Decision = "likeliest", explain: bool | str = False
    ) -> Iterator[Predictions]:
        """For answers too many to hold. All of `data` is checked before the first piece."""
        self._check(decision, explain)
        inputs = load_inputs(data, self.schema)
        most = PIECE_VALUES if explain is False else PIECE_EXPLANATIONS
        for rows in self._pieces(len(inputs), most):
            yield self._predict(inputs, rows, decision, explain)

    def evaluate(self, data: AnyData, *, decision: Decision = "likeliest") -> Evaluation:
        """`data` must have labels."""
        self._check(decision, explain=False)
        samples = load_samples(data, self.schema)
        probabilities = np.empty((len(samples), len(self.classes)), np.float32)
        for rows in self._pieces(len(samples), PIECE_VALUES):
            probabilities[rows] = softmax(self._logits(samples.features[rows]))
        answers = decide(probabilities, self.class_shares, decision)
        return evaluation_of(self.classes, probabilities, samples.labels, answers, decision)

    def encode(self, data: AnyData) -> Array:
        """What the exported model takes: float32 table rows, or uint8 N×H×W×C images."""
        return load_inputs(data, self.schema).features

    def export(self, path: Place, *, columns: bool = False) -> tuple[Path, Path]:
        """Write ONNX to `path`, and its description as JSON beside it. Returns the two files.

        With `columns`, the graph takes a table's columns as they are, and encodes them itself.
        """
        from fedmerit.inference.onnx.export import write_onnx

        return write_onnx(self.network, self.card, Path(path), columns=columns)

    def _check(self, decision: Decision, explain: bool | str) -> None:
        if decision not in get_args(Decision):
            raise InvalidInput(f"The decision must be one of {listed(get_args(Decision))}.")
        if decision == "balanced" and not self.class_shares:
            raise InvalidInput(
                "This model is from an earlier fedmerit, and its file lacks the class shares that "
                "a balanced decision needs. Leave out the decision: the answers are balanced "
                "already, unless the run set balance_classes = false."
            )
        if explain is not False and self.schema.image:
            raise InvalidInput(
                "An explanation names a table's columns, and this model takes images. "
                "Predict without one."
            )
        if isinstance(explain, str) and names.key(explain) not in names.positions(self.classes):
            raise InvalidInput(
                f"The model has no class {quoted(explain)} to explain."
                f"{names.suggestion(explain, self.classes)} Its classes are {listed(self.classes)}."
            )

    def _pieces(self, count: int, most: int) -> Iterator[slice]:
        size = PIECE_IMAGES if self.schema.image else min(most, PIECE_VALUES // len(self.classes))
        pieces = [slice(first, first + size) for first in range(0, count, size)]
        return tracked(pieces, "Predicting", len(pieces))

    def _logits(self, features: Array) -> Array:
        """Those of the true probabilities."""
        logits = predict_logits(self.network, features, exact=True)
        if not np.isfinite(logits).all():
            raise InvalidInput("The model gave answers that are not numbers, so it cannot be used.")
        return np.asarray(logits + log_prior(self.class_shares, balanced=self.card.balance_classes))

    def _predict(
        self, inputs: Inputs, rows: slice, decision: Decision, explain: bool | str
    ) -> Predictions:
        features, explanation = inputs.features[rows], None
        probabilities = softmax(self._logits(features))
        answers = explained = decide(probabilities, self.class_shares, decision)
        if isinstance(explain, str):
            explained = np.full_like(answers, names.positions(self.classes)[names.key(explain)])
        if explain is not False:
            explanation = explain_rows(self._logits, self.schema, features, explained)
        return Predictions(
            self.classes, probabilities, inputs.id_name, inputs.ids[rows], answers, explanation
        )


def load_model(path: Place, *, model_code: Place | None = None, device: str | None = None) -> Model:
    """`path` is a run's folder or its model.safetensors. A custom model needs `model_code`."""
    file = RunFolder(Path(path)).model_file if Path(path).is_dir() else Path(path)
    tensors, card = unpack_model(file)
    code = None if model_code is None else Path(model_code)
    with computing_on(device):
        network = blank_classifier(card.data_schema, card.architecture, code)
    set_state(network, tensors)
    return Model(card, network.eval())
