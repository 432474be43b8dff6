"""Keeps convolutions right on feature maps that are smaller than their kernel."""

import torch
from torch import Tensor, nn


@torch.no_grad()
def first_pass(model: nn.Module, inputs: Tensor) -> object:
    """Run a new model once, and make each such convolution pad its input in a step of its own.

    On a CPU in bf16, torch 2.14 otherwise returns stray memory as the gradient of the kernel's
    places that see only padding. A ResNet meets this on images of 16 pixels.
    """
    hooks = [
        module.register_forward_pre_hook(_pad_apart)
        for module in model.modules()
        if isinstance(module, nn.Conv2d) and module.padding_mode == "zeros"
    ]
    outputs = model.eval()(inputs)
    for hook in hooks:
        hook.remove()
    return outputs


def _pad_apart(convolution: nn.Conv2d, inputs: tuple[Tensor]) -> None:
    if min(inputs[0].shape[-2:]) < max(convolution.kernel_size):
        convolution.padding_mode = "constant"  # type: ignore[assignment]
