"""What the figures were measured on."""

import re
import subprocess
import sys
from pathlib import Path

import psutil

from fedcore.system.cpu import usable_cores

PRINT_VERSIONS = "import importlib.metadata as m, sys; print(*map(m.version, sys.argv[1:]))"


def describe_machine(peer_python: Path | None) -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpu)
    bf16 = " and ".join(sorted(set(re.findall(r"\b(?:avx512|amx)_bf16\b", cpu)))) or "no bf16"
    versions = _versions(Path(sys.executable), "fedmerit", "torch")
    if peer_python:
        peers = _versions(peer_python, "flwr", "nvflare", "torch")
        if peers["torch"] != versions["torch"]:
            sys.exit(f"The peers have torch {peers['torch']}, and fedmerit {versions['torch']}.")
        versions |= peers
    return (
        f"{usable_cores()} cores of {name[1] if name else 'an unnamed processor'} with {bf16}, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB; "
        + ", ".join(f"{package} {version}" for package, version in versions.items())
    )


def _versions(python: Path, *packages: str) -> dict[str, str]:
    answer = subprocess.check_output([python, "-c", PRINT_VERSIONS, *packages], text=True)
    return dict(zip(packages, answer.split(), strict=True))
