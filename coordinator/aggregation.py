"""The weighted mean of models, in memory that does not grow with their number."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedcore.samples import Array
from fedcore.tensors import Tensors, each_tensor, is_float, read_tensors


def weighted_mean(start: Path, uploads: Sequence[tuple[Path, float]]) -> Tensors:
    """Weights sum to 1, or there are no uploads and the model stays as it is.

    Rounding depends on the order of `uploads`, so callers give them in site-name order.
    """
    model = read_tensors(start)
    if not any(weight for _, weight in uploads):
        return model
    sums: Tensors = {name: np.zeros(array.shape, _sum_type(array)) for name, array in model.items()}
    for path, weight in uploads:
        if not weight:
            continue
        for name, array in each_tensor(path):
            if not is_float(array):
                # Counters are averaged as changes, so large ones that nobody changed stay exact.
                array = array.astype(np.float64) - model[name].astype(np.float64)
            sums[name] += np.multiply(array, weight, dtype=sums[name].dtype)
    return {name: _restore(sums.pop(name), array) for name, array in model.items()}


def _sum_type(array: Array) -> type:
    """Half precision is summed in float32, where small weights do not vanish."""
    return np.float32 if is_float(array) and array.itemsize <= 4 else np.float64


def _restore(total: Array, start: Array) -> Array:
    if is_float(start):
        return total.astype(start.dtype, copy=False)
    # For booleans this is a weighted vote, and a tie changes nothing.
    return np.asarray(start.astype(np.int64) + np.rint(total).astype(np.int64)).astype(start.dtype)
