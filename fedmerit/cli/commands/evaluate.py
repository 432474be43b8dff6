"""fedmerit evaluate: how good a trained model is on labelled samples."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from fedcore.text import counted, printable
from fedmerit.cli.commands.predict import DecisionOption, ModelCode, ModelFile
from fedmerit.cli.options import AsJson, Device
from fedmerit.cli.reading_options import ReadingOptions, with_reading_options
from fedmerit.cli.text_table import show_table
from fedmerit.inference.evaluation import Evaluation
from fedmerit.inference.model import load_model

MOST_CLASSES = 20


@with_reading_options
def evaluate(
    model: ModelFile,
    path: Annotated[
        Path, typer.Argument(help="A table with its labels, an .npz file or class folders.")
    ],
    decision: DecisionOption = "likeliest",
    model_code: ModelCode = None,
    device: Device = "auto",
    as_json: AsJson = False,
    *,
    reading: ReadingOptions,
) -> None:
    with redirect_stdout(sys.stderr):  # what a custom model prints is not part of the JSON
        evaluation = load_model(model, model_code=model_code).evaluate(
            reading.of(path), decision=decision
        )
    if as_json:
        print(evaluation.model_dump_json(indent=2, ensure_ascii=True))
    else:
        _show(evaluation)


def _show(result: Evaluation) -> None:
    majority = f"always answering the commonest class gives {result.majority_accuracy:.1%}"
    figures = {
        "Accuracy": f"{result.accuracy:.1%} ({majority})",
        "Balanced accuracy": f"{result.balanced_accuracy:.1%}",
        "AUC": "none, since only one class occurs" if result.auc is None else f"{result.auc:.4f}",
        "Log loss": f"{result.log_loss:.4f}",
        "Brier score": f"{result.brier:.4f}",
        "Calibration error": f"{result.calibration_error:.4f}",
    }
    print(f"{counted(result.samples, 'sample')}, with the {result.decision} decision\n")
    for name, figure in figures.items():
        print(f"{name:19}{figure}")
    classes, title = result.classes, "By class"
    if len(classes) > MOST_CLASSES:
        present = [one for one in classes if one.samples]
        classes = sorted(present, key=lambda one: one.accuracy or 0)[:MOST_CLASSES]
        title = "The least accurate classes (--json has them all)"
    print(f"\n{title}:")
    show_table(
        (
            {
                "Class": one.name,
                "Samples": f"{one.samples:,}",
                "Rate": f"{one.rate:.1%}",
                "Mean probability": f"{one.mean_probability:.1%}",
                "Accuracy": "-" if one.accuracy is None else f"{one.accuracy:.1%}",
            }
            for one in classes
        ),
        words=1,
    )
    forecast = result.classes[1].name if len(result.classes) == 2 else ""
    subject = f"class '{printable(forecast)}'" if forecast else "the likeliest class"
    print(f"By the probability of {subject}:")
    show_table(
        (
            {
                "Probability": f"{one.low:.0%} to {one.high:.0%}",
                "Samples": f"{one.samples:,}",
                "Mean": f"{one.mean_probability:.1%}",
                "Came true": f"{one.rate:.1%}",
            }
            for one in result.calibration
        ),
        words=1,
    )
