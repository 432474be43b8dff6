"""Builds a backbone, with random weights, from a blueprint that may come from anyone.

The libraries' own loaders take a configuration at its word: it can name a repository, a pickle or
a kernel to fetch and run. So a blueprint only selects from closed lists, and gives plain values.
"""

import dataclasses
import importlib
import json
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from fedcore.errors import InvalidInput
from fedcore.messages.backbone import Blueprint
from fedcore.models.names import TORCHVISION
from fedcore.models.user_code import one_line

Options = dict[str, Any]

# Each takes RGB images, names no other model in its configuration, and is tested.
TRANSFORMERS_KINDS = (
    *("beit", "bit", "convnext", "convnextv2", "deit", "dinov2", "dinov2_with_registers"),
    *("focalnet", "ijepa", "mobilenet_v1", "mobilenet_v2", "regnet", "resnet", "swin", "swinv2"),
    *("vit", "vit_msn"),
)
# Such as an activation's name. It cannot spell a path, an address or a repository.
WORD = re.compile(r"\w{0,40}", re.ASCII)


def library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InvalidInput(
            f"This pretrained network needs {name}, which is not installed here and is not in the "
            "participant binary. In fedmerit's folder, run: pip install '.[pretrained]'"
        ) from error


def build_backbone(blueprint: Blueprint) -> nn.Module:
    """`features_of` runs it."""
    try:
        options = json.loads(blueprint.options)
        for key, value in options.items():
            if not (WORD.fullmatch(key) and _is_plain(value)):
                raise ValueError(f"the option {key[:40]!r} is not a number, a word or a list")
        return BUILDERS[blueprint.library](blueprint.kind, options)
    except InvalidInput:
        raise
    except Exception as error:  # the libraries have no error of their own for a bad option
        raise unusable(blueprint, "cannot be built", error) from error


def features_of(outputs: Any) -> Tensor:
    """A transformers classifier of no classes gives its features as its logits."""
    features: Tensor = getattr(outputs, "logits", outputs)
    return features.float()


def unusable(blueprint: Blueprint, failure: str, error: Exception) -> InvalidInput:
    ours = library(blueprint.library).__version__
    theirs = blueprint.version[:40]
    cure = f" The centre used {theirs!r}, so install that." if theirs not in ("", ours) else ""
    return InvalidInput(
        f"The network {blueprint.kind[:60]!r} {failure} with {blueprint.library} {ours}.{cure} "
        f"{one_line(error)}"
    )


def transformers_config(kind: str, options: Options) -> Any:
    """Only the options of this kind of network count. Those that all kinds share load code."""
    if kind not in TRANSFORMERS_KINDS:
        raise ValueError(f"the kinds that fedmerit takes are {', '.join(TRANSFORMERS_KINDS)}")
    transformers = library("transformers")
    config = transformers.CONFIG_MAPPING[kind]
    if unknown := options.keys() - transformers_option_names(kind):
        raise ValueError(f"it has no option {min(unknown)!r}")
    return config(**options, num_labels=0)


def transformers_classifier(config: Any) -> Any:
    """Not through the library's auto classes, which follow a configuration to other code."""
    family = type(config).__name__.removesuffix("Config")
    return getattr(library("transformers"), f"{family}ForImageClassification")


def transformers_option_names(kind: str) -> set[str]:
    transformers = library("transformers")
    own, shared = (
        {field.name for field in dataclasses.fields(config) if not field.name.startswith("_")}
        for config in (transformers.CONFIG_MAPPING[kind], transformers.PreTrainedConfig)
    )
    return own - shared


def without_output_layer(model: nn.Module) -> nn.Module:
    """In each of torchvision's networks, that is the last linear layer."""
    *_, last = (name for name, layer in model.named_modules() if isinstance(layer, nn.Linear))
    model.set_submodule(last, nn.Identity())
    return model


def _timm(kind: str, options: Options) -> nn.Module:
    """Not through `create_model`, which takes a repository for a name, and a checkpoint."""
    models = library("timm").models
    if kind not in models.list_models():
        raise ValueError("it is not one of timm's architectures")
    model: nn.Module = models.model_entrypoint(kind)(pretrained=False, num_classes=0, **options)
    return model


def _transformers(kind: str, options: Options) -> nn.Module:
    config = transformers_config(kind, options)
    model: nn.Module = transformers_classifier(config)(config)
    return model


def _torchvision(kind: str, options: Options) -> nn.Module:
    if options or kind not in TORCHVISION:
        raise ValueError("it is not one of the networks that docs/models.md lists")
    return without_output_layer(library("torchvision").models.get_model(kind, weights=None))


BUILDERS: dict[str, Callable[[str, Options], nn.Module]] = {
    "timm": _timm,
    "transformers": _transformers,
    "torchvision": _torchvision,
}


def _is_plain(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    if isinstance(value, str):
        return bool(WORD.fullmatch(value))
    return not isinstance(value, dict)
