"""fedmerit predict: a trained model's answers, as CSV."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from fedcore.evaluation.probabilities import Decision
from fedmerit.cli.formats.prediction_csv import write_predictions
from fedmerit.cli.options import Device
from fedmerit.cli.reading_options import ReadingOptions, with_reading_options
from fedmerit.inference.model import load_model

REASONS = 4

ModelFile = Annotated[Path, typer.Argument(help="A run's model.safetensors, or its folder.")]
ModelCode = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The Python file of a custom model. It will be run."),
]
DecisionOption = Annotated[
    Decision,
    typer.Option(
        help="Answer the likeliest class, or the one that is likeliest if all are equally common."
    ),
]


@with_reading_options
def predict(
    model: ModelFile,
    path: Annotated[Path, typer.Argument(help="A table, an .npz file, a folder or an image.")],
    decision: DecisionOption = "likeliest",
    explain: Annotated[
        bool, typer.Option("--explain", help="Name the columns that most moved each answer.")
    ] = False,
    explain_class: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="Explain this class in every row, whatever the answer."),
    ] = None,
    reasons: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"Explain with N columns, instead of {REASONS}."),
    ] = None,
    model_code: ModelCode = None,
    device: Device = "auto",
    *,
    reading: ReadingOptions,
) -> None:
    output = sys.stdout.buffer
    with redirect_stdout(sys.stderr):  # what a custom model prints is not part of the CSV
        pieces = load_model(model, model_code=model_code).predict_in_pieces(
            reading.of(path), decision=decision, explain=explain_class or explain or bool(reasons)
        )
        write_predictions(pieces, output, reasons or REASONS)
