"""Where torch computes, and in what precision."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch

_GLOBAL_GENERATOR = threading.RLock()


@cache
def best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")


@cache
def has_bf16(device: torch.device) -> bool:
    """Emulated bf16 is far slower than float32, so only the real thing counts."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def fast_precision(inputs: torch.Tensor) -> AbstractContextManager[object]:
    """bf16 pays for convolutions. On table rows the casts cost more than they save."""
    if inputs.ndim == 4 and has_bf16(inputs.device):
        return torch.autocast(inputs.device.type, torch.bfloat16)
    return nullcontext()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Initialisers and dropout draw from torch's one global generator, so threads take turns.

    The generator is put back afterwards, since this may be a user's own process.
    """
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        # Seeding every kind of device records a stack trace for each that is not in use.
        (torch.default_generator if best_device().type == "cpu" else torch).manual_seed(seed)
        yield
