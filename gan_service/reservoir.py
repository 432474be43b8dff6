"""The accepted samples from which an exam is drawn."""

import numpy as np
import torch

from fedcore.samples import Array, Samples, concatenate
from fedcore.training.batches import as_features, as_inputs
from gan_service.trainer import Generated

SPARE = 2  # candidates kept for each place in the exam, since copies are removed later
# Nearer than this share of the usual distance between neighbouring seeds, a sample is a copy.
COPY_DISTANCE = 0.1


class Reservoir:
    """An even draw from all that was offered (a reservoir), so memory does not grow with steps."""

    def __init__(self, seeds: Samples, classes: int, per_class: int, seed: int) -> None:
        self._seeds, self._per_class = seeds, per_class
        self._random = np.random.default_rng(seed)
        self._kept: list[list[Array]] = [[] for _ in range(classes)]
        self._offered = [0] * classes

    def offer(self, generated: Generated) -> None:
        features = as_features(generated.inputs[generated.accepted])
        for sample, label in zip(
            features, generated.labels[generated.accepted].tolist(), strict=True
        ):
            kept = self._kept[label]
            self._offered[label] += 1
            if len(kept) < SPARE * self._per_class:
                kept.append(sample.copy())
            elif (place := self._random.integers(self._offered[label])) < len(kept):
                kept[place] = sample.copy()

    def is_full(self) -> bool:
        return all(len(kept) >= SPARE * self._per_class for kept in self._kept)

    def draw(self, *, distinct: bool) -> Samples:
        """Up to the wanted number for each class, sorted by class."""
        parts = [self._seeds.take(np.arange(0))]
        for label, kept in enumerate(self._kept):
            if kept:
                features = self._random.permutation(np.stack(kept))
                if distinct:
                    features = without_copies(features, self._seeds.features)
                features = features[: self._per_class]
                parts.append(Samples(features, np.full(len(features), label)))
        return concatenate(parts)


def without_copies(candidates: Array, seeds: Array) -> Array:
    ours, real = (as_inputs(part, torch.device("cpu")).flatten(1) for part in (candidates, seeds))
    neighbours = torch.cdist(real[:200], real[:200]).fill_diagonal_(torch.inf).amin(dim=1)
    least = COPY_DISTANCE * neighbours.median()
    keep = (torch.cdist(ours, real).amin(dim=1) > least).numpy()
    too_near = (torch.cdist(ours, ours) <= least).numpy()
    for index in range(len(keep)):
        if keep[index]:
            keep[index + 1 :] &= ~too_near[index, index + 1 :]
    return candidates[np.flatnonzero(keep)]
