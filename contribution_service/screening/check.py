"""What every check of an upload returns."""

from typing import NamedTuple

from fedcore.messages.scoring import Fault


class Result(NamedTuple):
    """`evidence` says what a failure means, in words that follow "Its upload"."""

    fault: Fault
    statistic: float
    threshold: float
    evidence: str
    fails_below: bool = False

    @property
    def failed(self) -> bool:
        if self.fails_below:
            return self.statistic < self.threshold
        return self.statistic > self.threshold
