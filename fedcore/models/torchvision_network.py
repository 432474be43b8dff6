"""torchvision's networks under their own tensor names, so that published weights fit."""

import torch
from torch import Tensor, nn

from fedcore.errors import InvalidInput
from fedcore.messages.schema import Schema
from fedcore.models.small_feature_maps import first_pass
from fedcore.training.batches import example_inputs
from fedcore.training.device import best_device

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
NORM_MOMENTUM = 0.1
SIDE_THAT_ALL_TAKE = 32


def torchvision_classifier(schema: Schema, name: str) -> nn.Module:
    """`name` is one of `model_names.TORCHVISION`."""
    if not (image := schema.image):
        raise InvalidInput(
            f'{name} takes images, but the data is a table. Use the model "default" or "custom".'
        )

    try:
        from torchvision.models import get_model
    except ImportError as error:
        raise InvalidInput(
            f"The model {name} needs torchvision, which is not installed here and is not in the "
            "participant binary. Install fedmerit with pip."
        ) from error

    model: nn.Module = get_model(name, weights=None, num_classes=len(schema.classes))
    model.to(best_device()).register_forward_pre_hook(_like_imagenet)
    for module in model.modules():
        # Some families take thousands of steps to learn their statistics. A round has dozens.
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = NORM_MOMENTUM
    try:
        first_pass(model, example_inputs(schema, 1))
    except RuntimeError as error:
        if min(image.height, image.width) >= SIDE_THAT_ALL_TAKE:
            raise
        raise InvalidInput(
            f"Images of {image.width}×{image.height} pixels are too small for {name}. "
            f"Set task.image_size to {SIDE_THAT_ALL_TAKE} or more, or choose a ResNet."
        ) from error
    return model.train()


def _like_imagenet(model: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """From [-1, 1] to what published weights expect. Broadcasting gives grey three channels."""
    (images,) = inputs
    mean, deviation = images.new_tensor([IMAGENET_MEAN, IMAGENET_DEVIATION])[..., None, None]
    return torch.div((images + 1) / 2 - mean, deviation)
