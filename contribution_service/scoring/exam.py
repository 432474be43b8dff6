"""The samples that models are examined on, and who may not be examined on which."""

from dataclasses import dataclass

import numpy as np
import torch

from fedcore.samples import Array, Samples
from fedcore.settings.values import composed
from fedcore.training.batches import as_inputs

MOST_DISTANCES = 4_000_000  # that are held at once


@dataclass(frozen=True)
class ExamSamples:
    """`sources` names the site that each sample came from, or is empty for the centre's own."""

    samples: Samples
    sources: Array

    def for_joint_model(self) -> Array:
        """It has learned from every site, and so from all that they supplied."""
        return np.flatnonzero(self.sources == "")

    def for_site(self, site: str) -> Array:
        """A site has probably trained on what it supplied, and may have learned it by heart."""
        return np.flatnonzero(self.sources != composed(site))


def trace_sources(generated: Samples, seeds: ExamSamples) -> ExamSamples:
    """A generated sample belongs to whoever supplied the seed that it most resembles."""
    if not len(generated) or not any(seeds.sources):
        return ExamSamples(generated, np.full(len(generated), ""))
    ours, real = (
        as_inputs(part.features, torch.device("cpu")).flatten(1)
        for part in (generated, seeds.samples)
    )
    parts = ours.split(max(1, MOST_DISTANCES // len(real)))
    nearest = torch.cat([torch.cdist(part, real).argmin(dim=1) for part in parts])
    return ExamSamples(generated, seeds.sources[nearest.numpy()])
