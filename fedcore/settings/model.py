"""The [model] section."""

from fedcore.record import Record
from fedcore.settings.values import DataPath
from fedcore.tasks import Architecture


class ModelSettings(Record):
    name: str = "default"
    code: DataPath | None = None

    @property
    def architecture(self) -> Architecture:
        return Architecture(name=self.name)
