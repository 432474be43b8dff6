"""The earlier joint models that cheats send back."""

from pathlib import Path

from fedcore.files import write_durably
from fedcore.folder import RunFolder
from fedcore.tasks import Task
from fedcore.tensors import Tensors, serialise


class Memory:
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
