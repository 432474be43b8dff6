"""fedmerit predict: a trained model's answers, as CSV."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import typer


def predict(
    model: Annotated[Path, typer.Argument(help="A run's model.safetensors.")],
    path: Annotated[Path, typer.Argument(help="A table, an .npz file, a folder or an image.")],
) -> None:
    """Classify samples, and write CSV to standard output."""
    from fedcore.data import load_inputs
    from fedcore.model_file import unpack_model
    from fedcore.networks import build_classifier
    from fedcore.state import set_state
    from fedcore.training import predict_logits

    tensors, card = unpack_model(model)
    inputs = load_inputs(path, card.data_schema)
    network = build_classifier(card.data_schema, card.architecture)
    set_state(network, tensors)
    answers = predict_logits(network, inputs.features, exact=True).argmax(axis=1)
    rows = ([card.data_schema.classes[answer]] for answer in answers)
    csv.writer(sys.stdout, lineterminator="\n").writerows([["prediction"], *rows])
