"""Between a torch module and plain tensors."""

import numpy as np
import torch
from torch import nn

from fedcore.errors import InvalidInput
from fedcore.models.tensors import Tensors, code_of, type_of
from fedcore.models.user_code import one_line
from fedcore.samples import Array


def get_state(model: nn.Module) -> Tensors:
    """Copies, so tied weights come apart and later training changes nothing."""
    return {name: _to_numpy(tensor) for name, tensor in model.state_dict().items()}


def take_state(model: nn.Module) -> Tensors:
    """Of a model that is not used again. It shares the model's memory where it can."""
    return {name: _to_numpy(tensor, copy=False) for name, tensor in model.state_dict().items()}


def set_state(model: nn.Module, tensors: Tensors) -> None:
    # The model's own dict carries its layers' version numbers, which MNASNet insists on.
    state = model.state_dict()
    state.clear()
    state.update({name: _to_torch(array) for name, array in tensors.items()})
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        raise InvalidInput(
            "The weights do not fit the model. A custom model needs the very code that the "
            f"federation uses. {one_line(error)}"
        ) from error


def _to_numpy(tensor: torch.Tensor, *, copy: bool = True) -> Array:
    tensor = tensor.to("cpu", memory_format=torch.contiguous_format, copy=copy).contiguous()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy().view(type_of("BF16")))
    return tensor.numpy()


def _to_torch(array: Array) -> torch.Tensor:
    if code_of(array.dtype) == "BF16":
        return torch.as_tensor(array.view("int16")).view(torch.bfloat16)
    return torch.as_tensor(array)
