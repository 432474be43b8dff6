"""The GAN's settings, with the defaults of the scoring rule filled in."""

from dataclasses import dataclass
from typing import Literal

from fedcore.settings import Settings

NORM_ORDERS = {"l1": 1.0, "l2": 2.0, "max": float("inf")}


@dataclass(frozen=True)
class GanRecipe:
    conditional: bool
    steps: int
    width: int
    learning_rate: float
    alpha: float
    beta: float
    gamma: float
    norm: float
    distance_threshold: float | None  # None takes it from the seeds
    generator_loss: Literal["descend", "ascend"]
    samples_per_class: int
    batch_size: int


def recipe_for(settings: Settings) -> GanRecipe:
    gan, published = settings.gan, settings.rule.is_published
    # The audited exam keeps doubtful samples, since real data has them too.
    threshold = None if published else float("inf")
    return GanRecipe(
        conditional=not published,
        steps=gan.steps or (3000 if published else 150),
        width=gan.width or (64 if published else 16),
        learning_rate=0.0002 if published else 0.001,
        batch_size=16 if published else 32,
        alpha=gan.alpha,
        beta=gan.beta,
        gamma=gan.gamma,
        norm=NORM_ORDERS[gan.norm],
        distance_threshold=gan.distance_threshold or threshold,
        generator_loss=gan.generator_loss,
        samples_per_class=settings.scoring.samples_per_class,
    )
