"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The federation's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
File = Annotated[Path, typer.Argument(help="A federation.toml with its sites listed.")]
Out = Annotated[
    Path, typer.Option(metavar="DIR", help="The run's folder. An unfinished run in it is resumed.")
]
TensorBoard = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Also write TensorBoard event files there.")
]
