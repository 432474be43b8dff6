"""The first and last model of a peer's server, which need not import torch for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from benchmarks.speed.job import Job


def first_model(job: Job) -> dict[str, NDArray[Any]]:
    """In the order of the names, which is how sites read a bare list of arrays."""
    return dict(sorted(load_file(job.first_model).items()))


def save_final_model(job: Job, state: Mapping[str, Any]) -> None:
    """The file's appearance ends the run, so it appears whole."""
    partial = job.final_model.with_suffix(".partial")
    save_file({name: np.asarray(value) for name, value in state.items()}, partial)
    partial.replace(job.final_model)
