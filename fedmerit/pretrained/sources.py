"""Reads a published network: from the Hugging Face hub, a folder, or torchvision."""

import importlib
import json
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from fedcore.errors import InvalidInput
from fedcore.messages.backbone import Blueprint, Library, Preprocessing
from fedcore.messages.schema import ImageFit
from fedcore.models.user_code import one_line
from fedcore.pretrained.libraries import (
    TRANSFORMERS_KINDS,
    Options,
    build_backbone,
    library,
    transformers_classifier,
    transformers_config,
    transformers_option_names,
    without_output_layer,
)
from fedcore.settings.model import ModelSettings
from fedmerit.pretrained.files import CONFIG, PREPROCESSOR, folder_of, read_json, read_safetensors

PILLOW_BILINEAR = 2
LARGEST_CROPPED_SIDE = 383  # beyond it, ConvNeXt's processor stretches


class Published(NamedTuple):
    blueprint: Blueprint
    preprocessing: Preprocessing
    fit: ImageFit
    network: nn.Module  # with its weights, and without its output layer


def read_published(settings: ModelSettings) -> Published:
    try:
        if not settings.is_hugging_face:
            return _torchvision(settings)
        folder = folder_of(settings.name)
        config = read_json(folder / CONFIG)
        read = _timm if "architecture" in config else _transformers
        return read(folder, config, settings.input_size)
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError, OSError) as error:
        raise InvalidInput(f"{settings.name} cannot be loaded. {one_line(error)}") from error


def _timm(folder: Path, config: dict[str, Any], side: int | None) -> Published:
    steps, options = config.get("pretrained_cfg", config), dict(config.get("model_args") or {})
    _, height, width = steps["input_size"]
    side = side or _square(height, width)
    if steps.get("fixed_input_size"):
        options["img_size"] = side
    if pooling := config.get("global_pool"):
        options.setdefault("global_pool", pooling)
    options.pop("num_classes", None)
    blueprint = _blueprint("timm", config["architecture"], options)
    network, weights = build_backbone(blueprint), read_safetensors(folder)
    if steps.get("fixed_input_size") and side != height:
        # It resamples the position embeddings, which are made for one size.
        family = importlib.import_module(type(network).__module__)
        weights = family.checkpoint_filter_fn(weights, network)
    heads = steps.get("classifier") or []
    _load(network, weights, [heads] if isinstance(heads, str) else heads)
    preprocessing = Preprocessing(
        side=side,
        frame=max(side, math.floor(side / steps.get("crop_pct", 0.875))),
        interpolation="bilinear" if steps.get("interpolation") == "bilinear" else "bicubic",
        mean=steps["mean"],
        deviation=steps["std"],
    )
    fits: dict[str, ImageFit] = {"center": "crop", "squash": "stretch", "border": "pad"}
    return Published(blueprint, preprocessing, fits[steps.get("crop_mode", "center")], network)


def _transformers(folder: Path, config: dict[str, Any], side: int | None) -> Published:
    if "auto_map" in config or "auto_map" in read_json(folder / PREPROCESSOR):
        raise ValueError("it comes with code of its own, which fedmerit never runs")
    if (kind := config.get("model_type")) not in TRANSFORMERS_KINDS:
        raise ValueError(
            f"its model_type is {kind!r}, and fedmerit takes timm's networks and these of "
            f"transformers: {', '.join(TRANSFORMERS_KINDS)}"
        )
    options = {key: config[key] for key in transformers_option_names(kind) & config.keys()}
    blueprint = _blueprint("transformers", kind, options)
    weights, own_config = read_safetensors(folder), transformers_config(kind, options)
    with _quiet_transformers() as transformers:
        # The library's loader knows what the tensors were called in its earlier versions.
        network, found = transformers_classifier(own_config).from_pretrained(
            None,
            config=own_config,
            state_dict=weights,
            dtype="float32",
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # to name them, below
        )
        processor = transformers.AutoImageProcessor.from_pretrained(
            folder, trust_remote_code=False, local_files_only=True
        )
    if wrong := found["mismatched_keys"]:
        raise ValueError(f"its tensor {min(wrong)[0]!r} has another shape than {CONFIG} says")
    # Output layers and decoders are left over. A layer of the backbone would not be.
    own = f"{network.base_model_prefix}.encoder."
    _require_fit(found["missing_keys"], [n for n in found["unexpected_keys"] if n.startswith(own)])
    return Published(blueprint, *_processor_steps(processor.to_dict(), side), network)


def _processor_steps(steps: dict[str, Any], wanted: int | None) -> tuple[Preprocessing, ImageFit]:
    size = steps["size"]
    fit: ImageFit = "crop" if "shortest_edge" in size else "stretch"
    side = frame = size.get("shortest_edge") or _square(size["height"], size["width"])
    if steps.get("do_center_crop"):
        side = _square(steps["crop_size"]["height"], steps["crop_size"]["width"])
    elif steps.get("crop_pct") and side <= LARGEST_CROPPED_SIDE:
        frame = int(side / steps["crop_pct"])
    elif steps.get("crop_pct"):
        fit = "stretch"
    top = 255 * (steps["rescale_factor"] if steps.get("do_rescale") else 1)
    mean, deviation = (
        (steps["image_mean"], steps["image_std"])
        if steps.get("do_normalize")
        else ([0] * 3, [1] * 3)
    )
    preprocessing = Preprocessing(
        side=wanted or side,
        frame=max(frame, side) * (wanted or side) // side,
        interpolation="bilinear" if steps["resample"] == PILLOW_BILINEAR else "bicubic",
        mean=[value / top for value in mean],
        deviation=[value / top for value in deviation],
    )
    return preprocessing, fit


def _torchvision(settings: ModelSettings) -> Published:
    """A file of weights is taken to expect what torchvision's default ones do."""
    models, kind = library("torchvision").models, str(settings.name)
    known = models.get_model_weights(kind).__members__
    if isinstance(settings.weights, Path):
        chosen, network = known["DEFAULT"], without_output_layer(models.get_model(kind))
        heads = [name for name, layer in network.named_modules() if isinstance(layer, nn.Identity)]
        _load(network, read_safetensors(settings.weights), heads)
    elif chosen := known.get(settings.weights):
        try:
            network = without_output_layer(models.get_model(kind, weights=chosen, progress=False))
        except OSError as error:
            raise InvalidInput(
                f"The weights of {kind} could not be downloaded from {chosen.url} ({error}). "
                f"Put that file in {library('torch').hub.get_dir()}/checkpoints, and try again."
            ) from error
    else:
        raise ValueError(f"it has no weights {settings.weights!r}, only {', '.join(known)}")
    steps = chosen.transforms()
    side = settings.input_size or steps.crop_size[0]
    preprocessing = Preprocessing(
        side=side,
        frame=steps.resize_size[0] * side // steps.crop_size[0],
        interpolation=steps.interpolation.value,
        mean=steps.mean,
        deviation=steps.std,
    )
    return Published(_blueprint("torchvision", kind, {}), preprocessing, "crop", network)


def _load(network: nn.Module, weights: dict[str, Tensor], heads: list[str]) -> None:
    found = network.load_state_dict(weights, strict=False)
    left_out = tuple(f"{name}." for name in heads)
    extra = [name for name in found.unexpected_keys if not name.startswith(left_out)]
    _require_fit(found.missing_keys, extra)


def _require_fit(missing: list[str], extra: list[str]) -> None:
    if missing := [name for name in missing if not name.endswith("num_batches_tracked")]:
        raise ValueError(f"its weights lack the tensor {min(missing)!r}")
    if extra:
        raise ValueError(f"its weights have the tensor {min(extra)!r}, which the network lacks")


def _blueprint(name: Library, kind: str, options: Options) -> Blueprint:
    version, text = library(name).__version__, json.dumps(options, sort_keys=True)
    return Blueprint(library=name, version=version, kind=kind, options=text)


def _square(height: int, width: int) -> int:
    if height != width:
        raise ValueError(f"it takes images of {width}×{height} pixels, which are not square")
    return height


@contextmanager
def _quiet_transformers() -> Iterator[Any]:
    """It would list the output layer that was left out. This may be a user's own process."""
    transformers = library("transformers")
    logs = transformers.logging
    level, has_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield transformers
    finally:
        logs.set_verbosity(level)
        if has_bars:
            logs.enable_progress_bar()
