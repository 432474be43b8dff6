"""A classifier on a backbone. Its `state_dict` holds only the part that trains."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedcore.errors import InvalidInput
from fedcore.messages.backbone import Backbone, Preprocessing
from fedcore.messages.schema import ImageShape, Schema
from fedcore.models.small_feature_maps import first_pass
from fedcore.models.state_dict import set_state
from fedcore.pretrained.libraries import build_backbone, features_of, unusable
from fedcore.pretrained.weights import BACKBONE, FIXED_FACTORS, read_weights
from fedcore.training.device import best_device

NORM_MOMENTUM = 0.1


class Preprocess(nn.Module):
    """From pixels in [-1, 1] to what the backbone expects.

    Resizing and cropping are one product of matrices for each axis. Unlike `interpolate`, that
    gives the same numbers in ONNX.
    """

    rows: Tensor
    columns: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(self, image: ImageShape, steps: Preprocessing) -> None:
        super().__init__()
        constants = {
            "rows": _resampling(image.height, steps).T,
            "columns": _resampling(image.width, steps),
            "mean": 2 * torch.tensor(steps.mean).view(-1, 1, 1) - 1,
            "deviation": 2 * torch.tensor(steps.deviation).view(-1, 1, 1),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant.contiguous(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Broadcasting gives grey three channels."""
        resized = (self.rows @ (images @ self.columns)).clamp(-1, 1)
        normalised = (resized - self.mean) / self.deviation
        return normalised.contiguous(memory_format=torch.channels_last)


def _resampling(length: int, steps: Preprocessing) -> Tensor:
    """With `antialias`, torch's filters are those of Pillow."""
    resized = functional.interpolate(
        torch.eye(length)[None, None],
        (length, steps.frame),
        mode=steps.interpolation,
        antialias=True,
    )
    first = (steps.frame - steps.side) // 2
    return resized[0, 0, :, first : first + steps.side]


class Extractor(nn.Module):
    """From images to the backbone's features."""

    def __init__(self, backbone: Backbone, image: ImageShape) -> None:
        super().__init__()
        self.preprocess = Preprocess(image, backbone.preprocessing)
        self.backbone = build_backbone(backbone.blueprint)
        self.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        for module in self.modules():
            # Some families take thousands of steps to learn their statistics. A round has dozens.
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = NORM_MOMENTUM
        trial = torch.zeros(1, image.channels, image.height, image.width, device=best_device())
        try:
            (_, width) = features_of(first_pass(self.backbone, self.preprocess(trial))).shape
            if backbone.center and width != len(backbone.center):
                raise ValueError(f"it gives {width} features, not {len(backbone.center)}")
        except Exception as error:
            failure = f"fails on images of {backbone.preprocessing.side} pixels"
            raise unusable(backbone.blueprint, failure, error) from error

    def forward(self, images: Tensor, changed: Mapping[str, Tensor] | None = None) -> Tensor:
        """`changed` stands in for some of the backbone's weights."""
        inputs = self.preprocess(images)
        if changed:
            return features_of(torch.func.functional_call(self.backbone, dict(changed), inputs))
        return features_of(self.backbone(inputs))


def load_weights(network: nn.Module, backbone: Backbone) -> None:
    try:
        set_state(network, read_weights(backbone, BACKBONE))
    except InvalidInput as error:
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        raise unusable(backbone.blueprint, "does not fit its weights", cause) from error


def frozen_extractor(backbone: Backbone, image: ImageShape) -> Extractor:
    extractor = Extractor(backbone, image)
    load_weights(extractor.backbone, backbone)
    return extractor.eval().requires_grad_(False)


class HeadClassifier(nn.Module):
    """The output layer alone. It takes features that were standardised as the data was read."""

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.head = nn.Linear(len(backbone.center), classes)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(features)
        return logits


class StandardisingHead(nn.Linear):
    center: Tensor

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__(len(backbone.center), classes)
        self.weight.data /= backbone.head_gain
        self.scale = backbone.scale
        self.register_buffer("center", torch.tensor(backbone.center), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward((features - self.center) / self.scale)


class WholeClassifier(nn.Module):
    """All of it trains. A model file holds one of these, whichever part was trained."""

    def __init__(self, backbone: Backbone, image: ImageShape, classes: int) -> None:
        super().__init__()
        extractor = Extractor(backbone, image)
        self.preprocess, self.backbone = extractor.preprocess, extractor.backbone
        self.head = StandardisingHead(backbone, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(features_of(self.backbone(self.preprocess(images))))
        return logits


class LoraClassifier(nn.Module):
    """Each adapted weight is W + BᵀA, where only B trains.

    With one A for everybody, the mean of the sites' B gives exactly the mean of their networks.
    """

    def __init__(self, backbone: Backbone, image: ImageShape, classes: int) -> None:
        super().__init__()
        extractor = frozen_extractor(backbone, image)
        # In a tuple, torch leaves it out of the state, and `train` does not wake its batch norm.
        self._frozen = (extractor,)
        weights = dict(extractor.backbone.named_parameters())
        self._adapted = {
            name: (weights[name], torch.tensor(factor, device=best_device()))
            for name, factor in sorted(read_weights(backbone, FIXED_FACTORS).items())
        }
        self.lora_b = nn.ParameterList(
            torch.zeros(len(factor), len(weight)) for weight, factor in self._adapted.values()
        )
        self.head = StandardisingHead(backbone, classes)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):  # bf16 would lose small changes
            changed = {
                name: weight + (trained.T @ fixed).view(weight.shape)
                for (name, (weight, fixed)), trained in zip(
                    self._adapted.items(), self.lora_b, strict=True
                )
            }
        logits: Tensor = self.head(self._frozen[0](images, changed))
        return logits


def pretrained_classifier(schema: Schema, backbone: Backbone) -> nn.Module:
    """A backbone that trains has random weights until `load_weights`."""
    classes = len(schema.classes)
    if not schema.image:
        return HeadClassifier(backbone, classes)
    kind = LoraClassifier if backbone.is_frozen else WholeClassifier
    return kind(backbone, schema.image, classes).train()
