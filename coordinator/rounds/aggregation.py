"""The weighted mean of models, in memory that does not grow with their number."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from fedcore.models.tensors import Tensors, is_float, map_tensors, read_blocks, read_places
from fedcore.samples import Array
from fedcore.system.background import in_background
from fedcore.system.cpu import usable_cores

BYTES_OF_A_THREAD = 16 << 20


def weighted_mean(start: Path, uploads: Sequence[tuple[Path, float]]) -> Tensors:
    """Weights sum to 1, or there are no uploads and the model stays as it is.

    Rounding depends on the order of `uploads`, so callers give them in site-name order.
    """
    model = map_tensors(start)
    if not any(weight for _, weight in uploads):
        return model
    sums: Tensors = {name: np.zeros(array.size, _sum_type(array)) for name, array in model.items()}
    files = [(path, weight, read_places(path)) for path, weight in uploads if weight]

    def add_up(names: list[str]) -> None:
        for path, weight, places in files:
            with path.open("rb", buffering=0) as file:
                for name in names:
                    for part, block in read_blocks(file, places[name]):
                        if not is_float(block):
                            # Averaged as changes, large counters that nobody changed stay exact.
                            block = np.subtract(block, model[name].ravel()[part], dtype=np.float64)
                        sums[name][part] += np.multiply(block, weight, dtype=sums[name].dtype)

    threads = min(usable_cores(), 1 + start.stat().st_size // BYTES_OF_A_THREAD)
    names = sorted(model, key=lambda name: -model[name].size)
    others = [in_background(partial(add_up, names[first::threads])) for first in range(1, threads)]
    add_up(names[::threads])
    for other in others:
        other.result()
    return {
        name: _restore(sums.pop(name).reshape(array.shape), array) for name, array in model.items()
    }


def _sum_type(array: Array) -> type:
    """Half precision is summed in float32, where small weights do not vanish."""
    return np.float32 if is_float(array) and array.itemsize <= 4 else np.float64


def _restore(total: Array, start: Array) -> Array:
    if is_float(start):
        return total.astype(start.dtype, copy=False)
    # For booleans this is a weighted vote, and a tie changes nothing.
    return np.asarray(start.astype(np.int64) + np.rint(total).astype(np.int64)).astype(start.dtype)
