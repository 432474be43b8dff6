"""The files of a network in the Hugging Face layout. Code and pickles are never fetched or read."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from fedcore.errors import InvalidInput
from fedcore.models.names import HUB
from fedcore.models.user_code import one_line
from fedcore.pretrained.libraries import library

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
MAX_JSON_BYTES = 16 << 20  # a configuration may list 20,000 classes


def folder_of(name: str | Path) -> Path:
    if isinstance(name, Path):
        return name
    hub = library("huggingface_hub")
    repository, _, revision = name.removeprefix(HUB).partition("@")
    patterns = [CONFIG, PREPROCESSOR, *WEIGHTS]
    try:
        return Path(
            hub.snapshot_download(repository, revision=revision or None, allow_patterns=patterns)
        )
    except Exception as error:  # those of the hub, of its HTTP client and of the disk
        raise InvalidInput(
            f"{name} could not be fetched from the Hugging Face hub. Check the name, and HF_TOKEN "
            f"if the model is gated, or name a folder that holds its files. {one_line(error)}"
        ) from error


def read_json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ValueError(
            f"it has no {path.name}, so it is no image network of timm or transformers"
        )
    if path.stat().st_size > MAX_JSON_BYTES:
        raise ValueError(f"its {path.name} is over {MAX_JSON_BYTES >> 20} MiB")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"its {path.name} is not a JSON object ({error})") from None


def read_safetensors(place: Path) -> dict[str, Tensor]:
    """Of one file, or of a folder's, which may be in several parts."""
    files = (
        [place] if place.is_file() else [f for name in WEIGHTS for f in sorted(place.glob(name))]
    )
    if not files:
        raise ValueError(f"it has no {WEIGHTS[0]}, and pickled files such as .bin are never opened")
    weights: dict[str, Tensor] = {}
    for file in files:
        try:
            weights |= safetensors.torch.load_file(file)
        except SafetensorError as error:
            raise ValueError(f"{file.name} cannot be read as safetensors ({error})") from None
    return weights
