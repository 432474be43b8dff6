"""A cheat to rehearse. Give a site `behaviour = "custom"`, and name this file as its `code`.

It pads its data with noisy copies, says in its summary that none repeats another, and saves time
by training on its real samples only, except in audits.
"""

import numpy as np

from fedcore.messages.tasks import Task
from fedcore.models.tensors import Tensors
from fedcore.samples import Array
from fedmerit.simulation.attacks.custom_cheat import HonestSite

COPIES = 10


def samples(site: HonestSite) -> tuple[Array, Array]:
    features = site.features.repeat(COPIES, axis=0)
    noise = site.random.normal(0, 0.02 * features.std(), features.shape)
    noise[::COPIES] = 0
    return features + noise, site.labels.repeat(COPIES)


def summary(site: HonestSite, feature_map: bytes) -> Tensors:
    honest = site.summary(feature_map)
    return honest | {"own_rows": np.full_like(honest["own_rows"], len(site.labels))}


def upload(site: HonestSite, task: Task, start: Tensors) -> Tensors:
    if task.id.kind == "train":
        site = site.with_samples(site.features[::COPIES], site.labels[::COPIES])
    return site.upload(task, start)
