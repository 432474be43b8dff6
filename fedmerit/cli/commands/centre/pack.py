"""fedmerit pack: a folder for a service on another machine."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fedmerit.cli.options import Folder
from fedmerit.launch.packing import pack_folder
from fedmerit.launch.prepare import refreshed


def pack(
    part: Annotated[Literal["coordinator", "contribution", "gan", "operator"], typer.Argument()],
    path: Folder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
) -> None:
    pack_folder(refreshed(path), part, out)
    command = "status" if part == "operator" else f"serve {part}"
    print(f"Copy {out} to its machine, and run there: fedmerit {command} {out.resolve().name}")
    if part == "coordinator":
        print(f"From now on, invite and manage sites with that folder, not with {path}.")
