"""The earlier joint models that cheats send back."""

from pathlib import Path

from fedcore.messages.tasks import Task
from fedcore.models.tensors import Tensors, serialise
from fedcore.system.files import write_durably
from fedcore.system.run_folder import RunFolder


class EarlierModels:
    """It is on disk, so that a resumed run ends with the same model."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder.cache("rehearsal")

    def joint_before(self, task: Task, start: Tensors) -> Path:
        """The start of the last training task before `task`, or `start` if none is known."""
        number, is_audit = task.id.round, task.id.kind == "audit"
        earlier = self._file(number if is_audit else number - 1)
        if not (is_audit and earlier.exists()):
            write_durably(self._file(number), serialise(start))
            self._file(number - 2).unlink(missing_ok=True)
        return earlier if earlier.exists() else self._file(number)

    def _file(self, number: int) -> Path:
        return self._folder / f"round-{number}"
