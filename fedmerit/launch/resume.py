"""Which changes a run that has begun can bear. Any other would alter what its scores mean."""

import hashlib
import json
from pathlib import Path
from typing import Any

from fedcore.errors import InvalidInput
from fedcore.settings import Settings
from fedcore.settings.paths import paths_of, with_paths
from fedcore.system.files import write_durably
from fedcore.system.run_folder import RunFolder

FREE_IN_TRAINING = (
    "rounds",
    "patience",
    "min_sites",
    "deadline_seconds",
    "offline_seconds",
    "learning_rate",
)
ANEW = "Name another folder for a new run."


def record_inputs(requested: Settings, folder: RunFolder) -> None:
    paths = paths_of(requested)
    digests = {path: _digest(path) for path in set(paths)}
    write_durably(folder.inputs_file, json.dumps([digests[path] for path in paths]).encode())


def is_same_request(one: Settings, other: Settings) -> bool:
    """A key of [training] that is left unset may get another value than its usual one."""
    return one == other and one.training.model_fields_set == other.training.model_fields_set


def is_as_recorded(requested: Settings, folder: RunFolder) -> bool:
    """Whether the folder was prepared from these very settings and files."""
    files = (folder.requested_file, folder.inputs_file, folder.settings_file, folder.schema_file)
    return (
        all(file.exists() for file in files)
        and is_same_request(folder.requested(), requested)
        and list(map(_digest, paths_of(requested))) == _recorded(folder)
    )


def resumed_settings(requested: Settings, folder: RunFolder) -> Settings:
    """The settings in force, with the changes that `requested` asks for."""
    earlier, rounds = folder.requested(), requested.training.rounds
    if rounds < earlier.training.rounds:
        raise InvalidInput(
            f"{folder.root} holds a run of {earlier.training.rounds} rounds, which cannot be "
            f"shortened to {rounds}. {ANEW}"
        )
    moves = _moves(earlier, requested, folder)
    free: dict[str, Any] = {"network": True, "training": set(FREE_IN_TRAINING)}
    settings = with_paths(folder.settings(), lambda path: moves.get(path, path))
    earlier = with_paths(earlier, lambda path: moves.get(path, path))
    if changed := _first_difference(
        *(_as_run(one, settings).model_dump(exclude=free) for one in (earlier, requested))
    ):
        raise InvalidInput(
            f"{folder.root} holds a run with another {changed}. When a run is resumed, only "
            f"[network] and these keys of [training] may change: {', '.join(FREE_IN_TRAINING)}. "
            + ANEW
        )
    check_inputs(requested, folder)
    changes = requested.training.model_dump(include=set(FREE_IN_TRAINING))
    training = settings.training.model_copy(update=changes)
    return settings.model_copy(update={"training": training, "network": requested.network})


def check_inputs(requested: Settings, folder: RunFolder) -> None:
    """A site's data may change, since it is then audited again. The exam and the model may not."""
    fixed = {requested.model.code, requested.model.weights}
    fixed |= {file.path for file in requested.task.seed_data}
    for path, digest in zip(paths_of(requested), _recorded(folder), strict=True):
        if path in fixed and _digest(path) != digest:
            raise InvalidInput(
                f"{path} has changed or gone since the run in {folder.root} began, and the scores "
                "rest on it. Put it back as it was, or name another folder for a new run."
            )


def _as_run(requested: Settings, in_force: Settings) -> Settings:
    """The run keeps its own values for the keys of [training] that are left unset."""
    given = requested.training.model_dump(exclude_unset=True)
    return requested.model_copy(update={"training": in_force.training.model_copy(update=given)})


def _moves(earlier: Settings, requested: Settings, folder: RunFolder) -> dict[Path, Path]:
    """Files that have a new name and the same content, as after a restore."""
    places = zip(paths_of(earlier), paths_of(requested), _recorded(folder), strict=False)
    return {old: new for old, new, digest in places if old != new and _digest(new) == digest}


def _recorded(folder: RunFolder) -> list[str]:
    try:
        return list(json.loads(folder.inputs_file.read_bytes()))
    except (FileNotFoundError, ValueError):
        raise InvalidInput(
            f"{folder.inputs_file} is missing or damaged. Restore it from a backup."
        ) from None


def _digest(path: Path) -> str:
    """Of a file, or of a folder's names and files. Hidden ones are not data."""
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        name = file.relative_to(path)
        if file.is_file() and not any(part.startswith(".") for part in name.parts):
            with file.open("rb") as content:
                digest.update(bytes(name) + b"\0" + hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()


def _first_difference(one: dict[str, Any], other: dict[str, Any]) -> str:
    for key, value in one.items():
        if value != other[key]:
            nested = isinstance(value, dict) and isinstance(other[key], dict)
            return f"{key}.{_first_difference(value, other[key])}" if nested else key
    return ""
