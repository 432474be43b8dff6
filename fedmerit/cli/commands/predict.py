"""fedmerit predict: a trained model's answers, as CSV."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from fedmerit.cli.prediction_csv import write_predictions
from fedmerit.inference.model import load_model

ModelFile = Annotated[Path, typer.Argument(help="A run's model.safetensors, or its folder.")]
ModelCode = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The Python file of a custom model. It will be run."),
]


def predict(
    model: ModelFile,
    path: Annotated[Path, typer.Argument(help="A table, an .npz file, a folder or an image.")],
    model_code: ModelCode = None,
) -> None:
    output = sys.stdout.buffer
    with redirect_stdout(sys.stderr):  # what a custom model prints is not part of the CSV
        write_predictions(load_model(model, model_code=model_code).predict_in_pieces(path), output)
