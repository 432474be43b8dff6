"""Draws the federation's model, and runs uploads of it side by side."""

import copy
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from contribution_service.starts import draw_start
from fedcore.batches import as_inputs
from fedcore.cores import usable_cores
from fedcore.hardware import best_device, fast_precision, seeded
from fedcore.networks import build_classifier
from fedcore.samples import Array
from fedcore.schema import Schema
from fedcore.settings.model import ModelSettings
from fedcore.state import set_state
from fedcore.tensors import Tensors

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 8
CALIBRATION_VALUES = 1_000_000


class ModelRunner:
    def __init__(self, schema: Schema, settings: ModelSettings) -> None:
        self._schema, self._settings = schema, settings
        with seeded(0):
            self._template = build_classifier(schema, settings.architecture, settings.code)
        self._local = threading.local()
        self._pool = ThreadPoolExecutor(min(usable_cores(), MOST_THREADS))
        # Frozen weights too, since a cheat need not leave them alone.
        self.weights = [name for name, _ in self._template.named_parameters()]
        self.trainable = [
            name for name, value in self._template.named_parameters() if value.requires_grad
        ]
        one, other = self.draw(1, for_audit=True), self.draw(2, for_audit=True)
        self.fresh = [name for name in self.trainable if not np.array_equal(one[name], other[name])]
        self.parameters = sum(one[name].size for name in self.trainable)

    def draw(self, seed: int, *, for_audit: bool) -> Tensors:
        return draw_start(self._schema, self._settings, seed, for_audit=for_audit)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self._pool.map(work, items))

    def load(self, tensors: Tensors) -> nn.Module:
        """This thread's own module, until it loads another model."""
        if not hasattr(self._local, "model"):
            self._local.model = copy.deepcopy(self._template)
        model: nn.Module = self._local.model
        set_state(model, tensors)
        return model


@torch.no_grad()
def recalibrate(model: nn.Module, features: Array) -> None:
    """Give batch norm the statistics of the centre's samples.

    A site's own statistics suit its own images. On the exam's they swing its score by chance, far
    more than its data's worth does.
    """
    norms = [module for module in model.eval().modules() if isinstance(module, _BatchNorm)]
    if not norms or len(features) < 2:
        return
    most = max(32, CALIBRATION_VALUES // features[0].size)
    rows = np.linspace(0, len(features) - 1, min(len(features), most)).astype(int)
    inputs = as_inputs(features[rows], best_device())
    for norm in norms:
        norm.train().momentum = 1.0
    with fast_precision(inputs):
        model(inputs)
