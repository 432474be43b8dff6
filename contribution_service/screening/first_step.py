"""Adam's first step moves every weight by the learning rate, whatever its gradient.

Momentum carries each weight on in the steps that follow, each by a distance of its own. Muon
leaves the last layer to Adam, so each matrix is looked at apart.
"""

from typing import NamedTuple

import numpy as np

from contribution_service.screening.update_statistics import Blocks
from fedcore.samples import Array
from fedcore.settings.training import TrainingSettings

# With none, a site whose loss collapses after one step stops there.
LEAST_MOMENTUM = 0.5
TOLERANCE = 0.001  # of the rate
SMALLEST_MOVE = 0.1  # of the rate. A weight that moved less had next to no gradient.
FEWEST_MOVES = 100


class FirstStep(NamedTuple):
    rate: float
    weight_decay: float

    @classmethod
    def of(cls, training: TrainingSettings, rate: float) -> "FirstStep | None":
        """None for training whose first step cannot be told from several."""
        can_tell = rate and training.optimiser != "sgd" and training.momentum >= LEAST_MOMENTUM
        return cls(rate, training.weight_decay) if can_tell else None

    def share_of(self, update: Blocks, start: Blocks) -> float:
        """Among a matrix's weights that moved, the largest share that did so by just one step."""
        return max(map(self._share_in, update, start), default=0.0)

    def _share_in(self, change: Array, before: Array) -> float:
        moves = np.abs(change / self.rate + self.weight_decay * before)
        moves = moves[moves > SMALLEST_MOVE]
        return float(np.mean(np.abs(moves - 1) < TOLERANCE)) if len(moves) >= FEWEST_MOVES else 0.0
