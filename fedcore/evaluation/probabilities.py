"""From a network's logits to true probabilities, and from those to a class."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fedcore.row_blocks import row_blocks
from fedcore.samples import Array

Decision = Literal["likeliest", "balanced"]


def log_prior(class_shares: Sequence[float], *, balanced: bool) -> Array:
    """What the logits lack. Training with `balance_classes` keeps the class shares out of them."""
    return np.log(class_shares if balanced and len(class_shares) else [1]).astype(np.float32)


def true_probabilities(logits: Array, class_shares: Sequence[float], *, balanced: bool) -> Array:
    """`balanced` says that the network was trained with `balance_classes`.

    Without `class_shares`, the logits are taken as they are.
    """
    prior = log_prior(class_shares, balanced=balanced)
    probabilities = np.empty(logits.shape, np.result_type(logits, prior))
    for rows in row_blocks(logits):
        # A diverged model is measured too.
        finite = np.nan_to_num(logits[rows], posinf=1e30, neginf=-1e30)
        probabilities[rows] = softmax(finite + prior)
    return probabilities


def softmax(logits: Array) -> Array:
    values = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(values / values.sum(axis=1, keepdims=True))


def decide(probabilities: Array, class_shares: Sequence[float], decision: Decision) -> Array:
    """The balanced decision is the class that is likeliest if all classes are equally common."""
    weighed = probabilities / np.array(class_shares) if decision == "balanced" else probabilities
    return np.asarray(weighed.argmax(axis=1))
