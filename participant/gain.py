"""After the run, a site trains alone to see what it gained, and fine-tunes the joint model."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import nn

from fedcore.evaluation.probabilities import true_probabilities
from fedcore.evaluation.sums import log_losses
from fedcore.holdout.comparison import gain_of, standard_error
from fedcore.holdout.split import Split
from fedcore.messages.gain import Gain, GainTask
from fedcore.messages.tasks import Recipe
from fedcore.models.state_dict import get_state, set_state
from fedcore.models.tensors import Tensors
from fedcore.random_seeds import derive_seed
from fedcore.samples import Array, Samples
from fedcore.system.progress import tracked
from fedcore.training.loop import predict_logits, train

# The joint model also had the other sites' steps. Alone, a small site needs more than its own.
FEWEST_STEPS = 200
STAGES = 20  # of training alone, after each of which the model is judged
PATIENCE = 5  # stages
FOLDS = 5
FINE_TUNING_STAGES = 3
FINE_TUNING_RATE = 0.2  # of the federation's


class Findings(NamedTuple):
    """`fine_tuned` is set if it beat the joint model. It goes with the site's `class_shares`."""

    gain: Gain
    fine_tuned: Tensors | None
    class_shares: list[float]


class OwnTraining:
    def __init__(self, model: nn.Module, split: Split, task: GainTask, seed: int) -> None:
        self._model, self._task, self._seed = model, task, seed
        self._training, self._holdout = split
        self._classes = len(task.class_shares)
        counts = np.add(self._training.label_counts(self._classes), 1)
        self._shares: list[float] = (counts / counts.sum()).tolist()

    def findings(self, first: Tensors, joint: Tensors) -> Findings:
        set_state(self._model, joint)
        answers = self._answers(self._task.class_shares)
        fine_tuned = self._fine_tuned(self._losses(answers))
        set_state(self._model, first)
        gain = gain_of(self._task.joint_model, answers, self._alone(), self._holdout.labels)
        return Findings(gain, fine_tuned, self._shares)

    def _alone(self) -> Array:
        """Each fold is answered by the stage that did best on the other folds.

        So training alone stops where it should, and no sample helps to choose its own answer.
        """
        recipe, count = self._task.recipe, len(self._holdout)
        batches = math.ceil(len(self._training) / recipe.batch_size)
        epochs = max(self._task.rounds * recipe.epochs, math.ceil(FEWEST_STEPS / batches))
        folds, lowest = np.arange(count) % FOLDS, np.full(FOLDS, np.inf)
        chosen, stale = self._answers(self._shares), 0
        for answers in self._stages(
            epochs, recipe.learning_rate, "Training alone", pooled_samples=0
        ):
            losses = self._losses(answers)
            on_others = losses.sum() - np.bincount(folds, losses)
            is_better = on_others < lowest
            lowest[is_better] = on_others[is_better]
            chosen[is_better[folds]] = answers[is_better[folds]]
            if (stale := 0 if is_better.any() else stale + 1) >= PATIENCE:
                break
        return chosen

    def _fine_tuned(self, joint_losses: Array) -> Tensors | None:
        """The stage with the lowest loss, if that is below the joint model's beyond noise."""
        best, widest = None, 0.0
        rate = FINE_TUNING_RATE * self._task.recipe.learning_rate
        for answers in self._stages(FINE_TUNING_STAGES, rate, "Fine-tuning"):
            leads = joint_losses - self._losses(answers)
            if (lead := leads.mean() - standard_error(leads)) > widest:
                best, widest = get_state(self._model), lead
        return best

    def _stages(self, epochs: int, rate: float, words: str, **changes: int) -> Iterator[Array]:
        """The answers on the holdout as the model trains, at a rate that falls to zero."""
        parts = np.array_split(np.arange(epochs), min(STAGES, epochs))
        for at, part in enumerate(tracked(parts, words, len(parts))):
            recipe = self._task.recipe.model_copy(
                update={"epochs": len(part), "learning_rate": rate * (1 - at / len(parts))}
                | changes
            )
            seed = derive_seed(self._seed, words, at)
            train(self._model, self._training, self._classes, recipe, seed)
            yield self._answers(self._shares)

    def _answers(self, class_shares: list[float]) -> Array:
        return answers_on(self._holdout, self._model, class_shares, self._task.recipe)

    def _losses(self, answers: Array) -> Array:
        return log_losses(answers, self._holdout.labels)


def answers_on(
    holdout: Samples, model: nn.Module, class_shares: list[float], recipe: Recipe
) -> Array:
    """The model's probabilities. An answer that is not a number counts as a guess."""
    logits = predict_logits(model, holdout.features)
    logits = np.where(np.isfinite(logits).all(axis=1, keepdims=True), logits, 0)
    return true_probabilities(logits, class_shares, balanced=recipe.balance_classes)
