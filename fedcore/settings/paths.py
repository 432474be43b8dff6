"""The files and other sources that settings name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedcore.settings import Settings
from fedcore.settings.source import Source
from fedcore.settings.values import is_on_disk, is_torchvision


def with_sources(settings: Settings, change: Callable[[Source], Source]) -> Settings:
    """A setting that is only a path, such as a model's code, counts as a source too."""

    def changed(source: Source) -> Source:
        return source if is_torchvision(source.path) else change(source)

    def visit(value: Any) -> Any:
        if isinstance(value, Path):
            return changed(Source(path=value)).path
        if isinstance(value, list):
            return [visit(item) for item in value]
        if not isinstance(value, dict):
            return value
        if not isinstance(value.get("path"), Path):
            return {key: visit(item) for key, item in value.items()}
        own = {key: value.pop(key) for key in Source.model_fields if key in value}
        return value | changed(Source(**own)).model_dump(exclude_none=True)

    return Settings.model_validate(visit(settings.model_dump(exclude_unset=True)))


def with_paths(settings: Settings, change: Callable[[Path], Path]) -> Settings:
    def moved(source: Source) -> Source:
        is_file = is_on_disk(source.path)
        return source.model_copy(update={"path": change(source.path)}) if is_file else source

    return with_sources(settings, moved)


def sources_of(settings: Settings) -> list[Source]:
    """In an order that depends on the settings' keys alone."""
    sources: list[Source] = []

    def note(source: Source) -> Source:
        sources.append(source)
        return source

    with_sources(settings, note)
    return sources
