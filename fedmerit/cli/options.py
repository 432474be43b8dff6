"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from fedcore.system.run_folder import RunFolder

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The federation's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
File = Annotated[Path, typer.Argument(help="A federation.toml with its sites listed.")]
Out = Annotated[
    Path, typer.Option(metavar="DIR", help="The run's folder. An unfinished run in it is resumed.")
]
TensorBoard = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Also write TensorBoard event files there.")
]


def current(path: Path) -> RunFolder:
    """Only a folder with a federation.toml pays for importing what reads data."""
    folder = RunFolder(path.resolve())
    if folder.federation_file.exists():
        from fedmerit.launch.prepare import refresh

        refresh(folder)
    return folder
