"""Where a site keeps its gain and its fine-tuned model."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fedcore.messages.gain import Gain, GainTask
from fedcore.messages.tasks import Claim, Federation
from fedcore.models.model_file import ModelCard, pack_model
from fedcore.system.files import write_durably

if TYPE_CHECKING:  # which loads torch
    from participant.gain import Findings


class OwnGain(Gain):
    fine_tuned: bool
    data_mark: str

    @property
    def shared(self) -> Gain:
        return Gain(**self.model_dump(include=set(Gain.model_fields)))


@dataclass(frozen=True)
class GainFiles:
    root: Path

    @property
    def gain_file(self) -> Path:
        return self.root / "gain.json"

    @property
    def fine_tuned_file(self) -> Path:
        return self.root / "fine-tuned.safetensors"

    def known(self, task: GainTask, claim: Claim) -> OwnGain | None:
        """What was measured before, if that was of the same model on the same data."""
        with suppress(FileNotFoundError, ValueError):
            own = OwnGain.model_validate_json(self.gain_file.read_bytes())
            is_same = (own.joint_model, own.data_mark) == (task.joint_model, claim.data_mark)
            if is_same and own.fine_tuned == self.fine_tuned_file.exists():
                return own
        return None

    def save(
        self, findings: "Findings", task: GainTask, claim: Claim, federation: Federation
    ) -> OwnGain:
        gain, tensors, shares = findings
        self.gain_file.unlink(missing_ok=True)
        self.fine_tuned_file.unlink(missing_ok=True)
        if tensors:
            card = ModelCard(
                data_schema=federation.data_schema,
                architecture=federation.architecture,
                class_shares=shares,
                balance_classes=task.recipe.balance_classes,
            )
            write_durably(self.fine_tuned_file, *pack_model(tensors, card))
        own = OwnGain(**dict(gain), fine_tuned=bool(tensors), data_mark=claim.data_mark)
        write_durably(self.gain_file, own.model_dump_json(indent=1).encode())
        return own
