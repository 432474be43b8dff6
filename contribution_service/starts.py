"""The models that a federation and its audits begin with."""

from fedcore.hardware import seeded
from fedcore.networks import build_classifier
from fedcore.schema import Schema
from fedcore.settings.model import ModelSettings
from fedcore.state import get_state
from fedcore.tensors import Tensors


def draw_start(schema: Schema, settings: ModelSettings, seed: int, *, for_audit: bool) -> Tensors:
    with seeded(seed):
        return get_state(build_classifier(schema, settings.architecture, settings.code))
