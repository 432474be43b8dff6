"""The file of a backbone's weights, which each machine keeps once, under its hash.

It holds the backbone's `state_dict` under BACKBONE, and LoRA's fixed factors under FIXED_FACTORS.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fedcore.errors import FedmeritError, InvalidInput
from fedcore.messages.backbone import Backbone
from fedcore.models.store import ModelStore
from fedcore.models.tensors import Tensors, map_tensors
from fedcore.system.cache import cache_folder
from fedcore.system.files import sha256_of_file
from fedcore.system.locks import exclusive
from fedcore.system.run_folder import RunFolder

BACKBONE = "backbone."
FIXED_FACTORS = "lora_a."
TRAINED_FACTORS = "lora_b."


@contextmanager
def weights_cache() -> Iterator[ModelStore]:
    """For adding to it. Several sites or services on one machine take turns."""
    folder = cache_folder("backbones")
    with exclusive(folder / "lock", None):
        yield ModelStore(folder, durable=True)


def keep_weights(backbone: Backbone, fetch: Callable[[ModelStore], object]) -> None:
    """Call `fetch` unless this machine has the weights already."""
    with weights_cache() as cache:
        if backbone.sha256 not in cache:
            fetch(cache)


def keep_weights_from(file: Path, backbone: Backbone) -> None:
    """`file` is the copy in a run's folder."""
    keep_weights(backbone, lambda cache: cache.add(map_tensors(checked(file, backbone))))


def keep_weights_of(folder: RunFolder) -> None:
    if backbone := folder.schema().backbone:
        keep_weights_from(folder.backbone_file, backbone)


def checked(file: Path, backbone: Backbone) -> Path:
    if not (file.is_file() and sha256_of_file(file) == backbone.sha256):
        raise InvalidInput(
            f"{file} is damaged or missing. It holds the pretrained weights that the run began "
            "with. Restore it from a backup, or start again in a new folder."
        )
    return file


def weights_file(backbone: Backbone) -> Path:
    """Its hash was checked when the process began."""
    path = ModelStore(cache_folder("backbones"), read_only=True).place(backbone.sha256)
    if not path.exists():
        raise FedmeritError(f"{path} was deleted while it was in use. Repeat the command.")
    return path


def named_under(prefix: str, tensors: Tensors) -> Tensors:
    return {
        name.removeprefix(prefix): array
        for name, array in tensors.items()
        if name.startswith(prefix)
    }


def read_weights(backbone: Backbone, prefix: str) -> Tensors:
    return named_under(prefix, map_tensors(weights_file(backbone)))
