"""The latest exam on disk, so that a restarted service can still show it."""

from pathlib import Path

from safetensors import safe_open

from fedcore.messages.scoring import ExamOrder
from fedcore.models.tensors import serialise
from fedcore.samples import Samples
from fedcore.system.files import write_durably


def write_exam(path: Path, order: ExamOrder, samples: Samples) -> None:
    tensors = {"features": samples.features, "labels": samples.labels}
    write_durably(path, serialise(tensors, {"order": order.model_dump_json()}))


def read_exam(path: Path) -> tuple[ExamOrder, Samples] | None:
    if not path.exists():
        return None
    with safe_open(path, "numpy") as file:
        order = ExamOrder.model_validate_json(file.metadata()["order"])
        return order, Samples(file.get_tensor("features"), file.get_tensor("labels"))
