"""A site's gain: the joint model against the same network trained alone, on its holdout."""

from typing import Annotated

from pydantic import Field

from fedcore.messages.tasks import Count, Recipe
from fedcore.record import Record

Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Figure = Annotated[float, Field(ge=-100, le=100)]


class GainTask(Record):
    """What a site needs to train alone as the federation trained together."""

    first_model: Hash
    joint_model: Hash
    model_bytes: int
    recipe: Recipe
    rounds: Annotated[int, Field(ge=1)]
    class_shares: list[Annotated[float, Field(gt=0)]]


class Comparison(Record):
    """`low` and `high` bound `joint` − `alone`, with 95% confidence."""

    joint: Figure
    alone: Figure
    low: Figure
    high: Figure

    @property
    def difference(self) -> float:
        return self.joint - self.alone

    @property
    def in_words(self) -> str:
        return f"{self.difference:+.3f} ({self.low:+.3f} to {self.high:+.3f})"


class Gain(Record):
    """All that a site shares, if it chooses to."""

    joint_model: Hash
    samples: Count
    # Only for two classes.
    auc: Comparison | None = None
    accuracy: Comparison
    log_loss: Comparison

    @property
    def headline(self) -> tuple[str, Comparison]:
        return ("AUC", self.auc) if self.auc else ("Accuracy", self.accuracy)

    @property
    def verdict(self) -> str:
        _, figure = self.headline
        if figure.low > 0:
            return "the joint model is better"
        return "training alone is better" if figure.high < 0 else "too close to tell"

    @property
    def comparisons(self) -> dict[str, Comparison]:
        named = {"AUC": self.auc, "Accuracy": self.accuracy, "Log loss": self.log_loss}
        return {name: one for name, one in named.items() if one}
