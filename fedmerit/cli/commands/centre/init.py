"""fedmerit init: a new federation."""

import os
import secrets
import shlex
import shutil
import tomllib
from pathlib import Path
from typing import Annotated

import tomlkit
import typer

from fedcore.errors import InvalidInput
from fedcore.security.identity import SERVICES
from fedcore.settings.file import parse_settings
from fedcore.settings.source import Source
from fedcore.settings.values import STANDARD_INPUT, is_on_disk
from fedcore.system.files import write_durably
from fedcore.system.run_folder import RunFolder
from fedcore.text import counted
from fedmerit.cli.options import Device, Folder
from fedmerit.cli.reading_options import ReadingOptions, with_reading_options
from fedmerit.launch.inputs import copied
from fedmerit.launch.prepare import issue_central_identities, prepared

TEMPLATE = Path(__file__).with_name("federation.template.toml")


@with_reading_options
def init(
    path: Folder,
    seed_data: Annotated[
        list[Path],
        typer.Option(metavar="PATH", help="The centre's few real samples. May be repeated."),
    ],
    label: Annotated[
        str, typer.Option(metavar="COLUMN", help="The table column that holds the class.")
    ] = "",
    test_data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Only for reporting accuracy.")
    ] = None,
    port: Annotated[
        int,
        typer.Option(min=1, max=65533, help="The coordinator's. The others take the next two."),
    ] = 7450,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Any setting. May be repeated."),
    ] = None,
    test_query: Annotated[
        str | None, typer.Option(metavar="SQL", help="As --query, which is for the seed data.")
    ] = None,
    device: Device = "auto",
    *,
    reading: ReadingOptions,
) -> None:
    folder, is_new = RunFolder(path.resolve()), not path.exists()
    if folder.federation_file.exists() or folder.settings_file.exists():
        raise InvalidInput(f"{path} already holds a federation. Name another folder.")
    seeds = [reading.of(file) for file in seed_data]
    test = test_data and ReadingOptions(reading, query=test_query).of(test_data)
    values: dict[str, object] = {
        "task.label": label or None,
        "training.random_seed": secrets.randbits(63),
        **{f"network.{name}_port": port + offset for offset, name in enumerate(SERVICES)},
    }
    try:
        values["task.seed_data"] = listed = tomlkit.array()
        listed.extend(_as_setting(source, folder) for source in seeds)
        values["task.test_data"] = test and _as_setting(test, folder)
        text = _fill_template(values | dict(map(_parse_change, changes or [])))
        with prepared(parse_settings(tomllib.loads(text), folder.root, "--set"), path):
            issue_central_identities(folder)
            write_durably(folder.federation_file, text.encode())
    except InvalidInput:
        if is_new:
            shutil.rmtree(path, ignore_errors=True)
        raise
    schema, name = folder.schema(), shlex.quote(str(path))
    kind = "images" if schema.of_files.image else counted(len(schema.used_columns), "column")
    print(
        f"Made {path / folder.federation_file.name}: {len(schema.classes)} classes, {kind}. Next:\n"
        f"  fedmerit invite {name} SITE...\n  fedmerit up {name}"
    )


def _as_setting(source: Source, folder: RunFolder) -> object:
    if source.path == STANDARD_INPUT:  # later commands will not have it
        source = copied(source, folder)
    stated = source.model_dump(exclude={"path"}, exclude_none=True)
    setting = tomlkit.inline_table()
    setting.update({"path": _as_path(source.path, folder.root), **stated})
    return setting if stated else setting["path"]


def _as_path(file: Path, root: Path) -> str:
    """Relative if it is inside the folder, so that the two can move together."""
    if not is_on_disk(file):
        return str(file)
    whole = file.expanduser().resolve()
    return os.fspath(whole.relative_to(root) if whole.is_relative_to(root) else whole)


def _parse_change(change: str) -> tuple[str, object]:
    key, equals, value = change.partition("=")
    if not equals or key.count(".") != 1 or not all(key.strip().split(".")):
        raise InvalidInput(f"--set is {change!r}, but should be like training.rounds=10.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value  # text needs no quotes


def _fill_template(values: dict[str, object]) -> str:
    document = tomlkit.parse(TEMPLATE.read_text())
    for key, value in values.items():
        section, name = key.split(".")
        if value is not None:
            document.setdefault(section, tomlkit.table())[name] = value
    return tomlkit.dumps(document)
