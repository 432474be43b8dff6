"""Turns a published network into a run's backbone: one file of weights, and part of the schema."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from fedcore.data.images.pictures import USUAL_SIDE_CAP, Pictures, usual_shape
from fedcore.data.messages import collected
from fedcore.data.seed_set import load_seeds
from fedcore.data.sources import open_source
from fedcore.errors import InvalidInput
from fedcore.messages.backbone import Backbone, Preprocessing
from fedcore.messages.schema import MAX_IMAGE_SIDE, Schema
from fedcore.models.state_dict import take_state
from fedcore.models.tensors import Tensors, file_pieces
from fedcore.pretrained.features import raw_features
from fedcore.pretrained.weights import BACKBONE, FIXED_FACTORS, keep_weights_from
from fedcore.samples import Samples
from fedcore.settings import Settings, TaskSettings
from fedcore.system.files import sha256_of, write_durably
from fedcore.training.device import seeded
from fedmerit.pretrained.sources import read_published

MOST_STANDARDISING_SEEDS = 500
SMALLEST_SIDE = 8


class Adoption:
    """In two steps, since the network decides how the seed data is read, and then runs on it."""

    def __init__(self, requested: Settings) -> None:
        self._model, task = requested.model, requested.task
        data = [requested.split.data] if requested.split else task.seed_data
        sources = [open_source(one, task.label) for one in data]
        sets = [source for source in sources if isinstance(source, Pictures)]
        if len(sets) < len(sources):
            raise InvalidInput(
                f'{self._model.name} takes images, but the data is a table. Use "default".'
            )
        with seeded(0):
            self._published = read_published(self._model)
        steps = self._published.preprocessing
        if task.image_fit in ("pad", "stretch"):  # the user wants all of each image
            steps = steps.model_copy(update={"frame": steps.side})
        self._steps = steps
        reading = {
            "image_size": task.image_size or _stored_side(sets, steps),
            "image_fit": task.image_fit or self._published.fit,
        }
        # The run has its own copy of the weights, so it no longer needs a folder.
        model = self._model.model_copy(update={"name": self._model.architecture.name})
        self.settings = requested.model_copy(
            update={"task": task.model_copy(update=reading), "model": model}
        )

    def with_backbone(self, schema: Schema, task: TaskSettings, file: Path) -> Schema:
        """It writes the weights to `file`."""
        assert schema.image
        channels = min(schema.image.channels, len(self._steps.mean))
        changes = {"channels": channels, "interpolation": self._steps.interpolation}
        image = schema.image.model_copy(update=changes)
        schema = schema.model_copy(update={"image": image})
        pieces = file_pieces(tensors := self._tensors())
        write_durably(file, *pieces)
        backbone = Backbone(
            blueprint=self._published.blueprint,
            preprocessing=self._steps,
            train=self._model.train,
            sha256=sha256_of(pieces),
            file_bytes=file.stat().st_size,
            has_batch_norm=any(name.endswith("running_var") for name in tensors),
        )
        keep_weights_from(file, backbone)
        with collected():  # the user is told when the seeds are checked
            backbone = _standardised(backbone, load_seeds(task, schema)[0])
        if backbone.train == "head":
            schema = schema.model_copy(update={"image": None, "image_before_backbone": image})
        return schema.model_copy(update={"backbone": backbone})

    def _tensors(self) -> Tensors:
        network = self._published.network.float()
        weights = take_state(network)
        if broken := [name for name, array in weights.items() if not np.isfinite(array).all()]:
            raise InvalidInput(
                f"{self._model.name}: the tensor {broken[0]!r} holds NaN or infinity."
            )
        tensors = {BACKBONE + name: array for name, array in weights.items()}
        if self._model.train == "lora":
            tensors |= _fixed_factors(network, self._model.lora_rank)
        return tensors


def _stored_side(sets: list[Pictures], steps: Preprocessing) -> int:
    """Small images are kept small, and the network enlarges them batch by batch."""
    with collected():
        usual = usual_shape(sets)
    longer = max(usual.height, usual.width, SMALLEST_SIDE)
    return min(steps.frame, MAX_IMAGE_SIDE) if longer >= USUAL_SIDE_CAP else longer


def _standardised(backbone: Backbone, seeds: Samples) -> Backbone:
    """One scale for all features, so that those that hardly vary stay small."""
    step = -(-len(seeds) // MOST_STANDARDISING_SEEDS)
    features = raw_features(backbone, seeds.features[::step]).astype(np.float64)
    if not (spread := float(np.sqrt(features.var(axis=0).mean()))):
        raise InvalidInput("The pretrained network gives all seed samples the same features.")
    center = np.round(features.mean(axis=0) / spread, 2) * spread
    scale = spread / backbone.head_gain
    return backbone.model_copy(update={"center": center.tolist(), "scale": scale})


def _fixed_factors(network: nn.Module, rank: int) -> Tensors:
    """For each layer, the directions of its input to which it already answers most.

    Together they are as long as one of its rows, so one rate suits every layer and rank.
    """
    factors, weights = {}, dict(network.named_parameters())
    for name, layer in network.named_modules():
        weight = weights.get(f"{name}.weight")
        if weight is None or not isinstance(layer, nn.Linear | nn.Conv2d):
            continue
        matrix = weight.detach().flatten(1)
        if min(matrix.shape) > rank:
            with seeded(0):
                directions = torch.svd_lowrank(matrix, min(2 * rank, *matrix.shape))[2][:, :rank]
            length = matrix.norm() / (rank * len(matrix)) ** 0.5
            factors[f"{FIXED_FACTORS}{name}.weight"] = (length * directions.T).contiguous().numpy()
    if not factors:
        raise InvalidInput(f"No layer of the network is wider than model.lora_rank, {rank}.")
    return factors
