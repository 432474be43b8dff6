"""FedAvg as one would write it in PyTorch."""

import copy
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fedcore.data import infer_schema, load_samples
from fedcore.models.networks import image_classifier

BATCH_SIZE = 32


def plain_rounds(file: Path, sites: int, samples: int, rounds: int) -> list[float]:
    """The seconds of each round of FedAvg, with one site after another in float32."""
    schema = infer_schema([file])
    assert schema.image
    data = load_samples(file, schema).take(np.arange(sites * samples))
    images = torch.tensor(data.features).permute(0, 3, 1, 2).contiguous() / 127.5 - 1
    parts = list(zip(images.split(samples), torch.tensor(data.labels).split(samples), strict=True))
    joint, seconds = image_classifier(schema.image, len(schema.classes)), []
    for _ in range(rounds):
        began = time.perf_counter()
        states = [_trained(copy.deepcopy(joint), *part).state_dict() for part in parts]
        joint.load_state_dict(
            {name: sum(state[name] for state in states) / sites for name in states[0]}
        )
        seconds.append(time.perf_counter() - began)
    return seconds


def _trained(model: nn.Module, images: Tensor, labels: Tensor) -> nn.Module:
    optimiser = torch.optim.Adam(model.parameters(), 0.001)
    for rows in torch.randperm(len(labels)).split(BATCH_SIZE):
        optimiser.zero_grad()
        functional.cross_entropy(model(images[rows]), labels[rows]).backward()
        optimiser.step()
    return model
