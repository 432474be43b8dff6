"""fedmerit export: a trained model as ONNX."""

from pathlib import Path
from typing import Annotated

import typer

from fedmerit.cli.commands.predict import ModelCode, ModelFile
from fedmerit.cli.options import Device
from fedmerit.inference.model import load_model


def export(
    model: ModelFile,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The .onnx file. By default it is beside the model."),
    ] = None,
    columns: Annotated[
        bool, typer.Option("--columns", help="Take a table's raw columns, and encode them inside.")
    ] = False,
    model_code: ModelCode = None,
    device: Device = "auto",
) -> None:
    trained = load_model(model, model_code=model_code)
    graph, description = trained.export(
        out or (model / "model.onnx" if model.is_dir() else model.with_suffix(".onnx")),
        columns=columns,
    )
    print(f"Model: {graph}\nClasses and preprocessing: {description}")
