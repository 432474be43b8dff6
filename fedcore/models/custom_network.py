"""A user's own module, tried out in every way that a run will use it."""

import copy
from pathlib import Path

import torch
from torch import Tensor, nn

from fedcore.errors import InvalidInput
from fedcore.messages.schema import Schema
from fedcore.models.small_feature_maps import first_pass
from fedcore.models.user_code import blaming, load_code
from fedcore.training.batches import example_inputs
from fedcore.training.device import best_device, fast_precision

BUILDER = "build_model"
STORABLE = {
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool),
}


def custom_classifier(schema: Schema, code: Path | None) -> nn.Module:
    if code is None:
        raise InvalidInput(
            "This is a custom model, and its code is never sent or stored with it. Get the Python "
            "file from whoever runs the federation, read it, and pass it with --model-code FILE."
        )
    build = getattr(load_code(code), BUILDER, None)
    if not callable(build):
        raise InvalidInput(
            f"{code} must define {BUILDER}(input_shape, classes), which returns an nn.Module."
        )
    inputs, classes = example_inputs(schema, 3), len(schema.classes)
    with blaming(code, "could not be built"):
        model = build(tuple(inputs.shape[1:]), classes)
        if not isinstance(model, nn.Module):
            raise InvalidInput(f"{code}: {BUILDER} returned {type(model).__name__}, not a module.")
        model.to(best_device()).register_forward_pre_hook(_plain_layout, prepend=True)
    with blaming(code, f"failed on a batch of shape {tuple(inputs.shape)}"):
        # On the model itself, since this gives lazy layers their shapes.
        _check_logits(code, first_pass(model, inputs), len(inputs), classes)
    _check_state(code, model)
    with blaming(code, "could not be copied"):
        trial = copy.deepcopy(model)
    with blaming(code, "failed on a batch of one"), torch.no_grad():
        _check_logits(code, trial(inputs[:1]), 1, classes)
    with blaming(code, "failed in training"), torch.enable_grad():
        with fast_precision(inputs):
            logits = trial.train()(inputs)
        _check_logits(code, logits, len(inputs), classes)
        logits.float().sum().backward()
    return model.train()


def _plain_layout(model: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Users' modules often flatten with `view`, which channels-last images would break."""
    return inputs[0].clone(memory_format=torch.contiguous_format)


def _check_logits(code: Path, logits: object, count: int, classes: int) -> None:
    if not isinstance(logits, Tensor) or logits.shape != (count, classes):
        found = (
            f"shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
        )
        raise InvalidInput(
            f"{code}: the model returned {found} for a batch of {count}. It must return one "
            f"tensor of shape ({count}, {classes}), with a logit for each of the {classes} classes."
        )
    if not logits.isfinite().all():
        raise InvalidInput(f"{code}: the model returned NaN or infinity before any training.")
    if count > 1 and (logits >= 0).all() and ((logits.sum(dim=1) - 1).abs() < 1e-5).all():
        raise InvalidInput(f"{code}: the model returns probabilities. Remove its final softmax.")


def _check_state(code: Path, model: nn.Module) -> None:
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InvalidInput(f"{code}: the model has nothing to train. Unfreeze its last layer.")
    for name, value in model.state_dict().items():
        dense = isinstance(value, Tensor) and value.layout == torch.strided
        if not (dense and value.dtype in STORABLE and value.isfinite().all()):
            raise InvalidInput(
                f"{code}: the model's {name!r} cannot be averaged, as it is not a dense tensor of "
                "finite real numbers. If it is a constant, register it with persistent=False."
            )
