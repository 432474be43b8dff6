"""The files that settings name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedcore.settings import Settings
from fedcore.settings.values import is_on_disk


def with_paths(settings: Settings, change: Callable[[Path], Path]) -> Settings:
    def visit(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: visit(item) for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item) for item in value]
        is_file = isinstance(value, Path) and is_on_disk(value)
        return change(value) if is_file else value

    return Settings.model_validate(visit(settings.model_dump(exclude_unset=True)))


def paths_of(settings: Settings) -> list[Path]:
    """In an order that depends on the settings' keys alone."""
    paths: list[Path] = []

    def note(path: Path) -> Path:
        paths.append(path)
        return path

    with_paths(settings, note)
    return paths
