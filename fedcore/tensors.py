"""A `state_dict` as numpy arrays and safetensors files, without torch."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from fedcore.errors import InvalidInput
from fedcore.samples import Array

Tensors = dict[str, Array]
Layout = dict[str, tuple[str, list[int]]]


class Blueprint(NamedTuple):
    """What every model of a federation has in common."""

    layout: Layout
    size: int

    @classmethod
    def of(cls, path: Path) -> "Blueprint":
        return cls(read_layout(path), path.stat().st_size)


def serialise(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    # Not `ascontiguousarray`, which gives a 0-d tensor one dimension.
    contiguous = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    return safetensors.numpy.save(contiguous, metadata)


def each_tensor(path: Path) -> Iterator[tuple[str, Array]]:
    """One tensor in memory at a time."""
    with safe_open(path, "numpy") as file:
        for name in file.offset_keys():
            yield name, file.get_tensor(name)


def read_tensors(path: Path) -> Tensors:
    return dict(each_tensor(path))


def read_layout(path: Path) -> Layout:
    try:
        with safe_open(path, "numpy") as file:
            slices = {name: file.get_slice(name) for name in file.offset_keys()}
            return {name: (part.get_dtype(), part.get_shape()) for name, part in slices.items()}
    except SafetensorError as error:
        raise InvalidInput(f"The model is not a safetensors file: {error}") from None


def is_float(array: Array) -> bool:
    return array.dtype.kind not in "iub"


def check_tensors(blueprint: Blueprint, path: Path) -> None:
    """Refuse a model that could not be averaged with the expected one."""
    layout, expected = read_layout(path), blueprint.layout
    if missing := expected.keys() - layout.keys():
        raise InvalidInput(f"The model lacks the tensor {min(missing)!r}.")
    if extra := layout.keys() - expected.keys():
        raise InvalidInput(f"The model has an unknown tensor {min(extra)[:100]!r}.")
    for name, (dtype, shape) in layout.items():
        if (dtype, shape) != expected[name]:
            raise InvalidInput(
                "The tensor {!r} is {} {}, but should be {} {}.".format(
                    name, dtype, shape[:8], *expected[name]
                )
            )
    for name, array in each_tensor(path):
        if is_float(array) and not np.isfinite(array).all():
            raise InvalidInput(f"The tensor {name!r} holds NaN or infinity.")
