"""Sharing this machine's processor cores among local processes."""

import ctypes
import os
import sys

import loky

# glibc would hand each batch's memory back to the kernel and fault it in again.
TRIM_THRESHOLD, MMAP_THRESHOLD = 128 << 20, 32 << 20
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def usable_cores() -> int:
    """Those that the process may run on, and no more than its container's quota."""
    return int(loky.cpu_count())


def keep_to_usable_cores() -> None:
    """Before torch loads. It would start a thread for each of the host's cores, quota or not."""
    if (cores := usable_cores()) < (os.cpu_count() or 1):
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))


def threads_each(processes: int) -> int:
    """Several one-thread processes train faster than one process with as many threads."""
    return max(1, usable_cores() // max(1, processes))


def centre_threads() -> int:
    """The GAN trains beside the sites' audits, and the scorer runs several models at once."""
    return min(4, threads_each(2))


def process_environment(threads: int) -> dict[str, str]:
    """What a local process that computes should start with."""
    return {
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": "1",
        "MALLOC_TRIM_THRESHOLD_": str(TRIM_THRESHOLD),
        "MALLOC_MMAP_THRESHOLD_": str(MMAP_THRESHOLD),
        "MALLOC_TOP_PAD_": str(64 << 20),  # the same, for the heaps of other threads
    }


def keep_freed_memory() -> None:
    """For a command that computes. A library call must leave its caller's allocator alone."""
    _tune_allocator(M_TRIM_THRESHOLD, TRIM_THRESHOLD)
    _tune_allocator(M_MMAP_THRESHOLD, MMAP_THRESHOLD)


def share_one_heap() -> None:
    """glibc gives threads heaps of their own, each of which would keep a transfer's buffers."""
    _tune_allocator(M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    """After work on large arrays, whose space each thread's heap would otherwise keep."""
    _call_allocator("malloc_trim", 0)


def _tune_allocator(option: int, value: int) -> None:
    _call_allocator("mallopt", option, value)


def _call_allocator(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
