"""The demo's six sites, on either kind of data."""

from pathlib import Path
from typing import Any

from fedcore.settings import Settings
from fedcore.settings.file import parse_settings
from fedmerit.demo.customers import write_customers

CREDITS = {
    "fashion": "Demo on 8,000 images of Fashion-MNIST (Zalando Research, MIT licence).",
    "customers": "Demo on a synthetic table of 8,000 customers. None of them is a real person.",
}


def demo_settings(name: str, out: Path, port: int) -> Settings:
    data, task, skewed_classes = Path(__file__).with_name("fashion.npz"), {}, 3
    if name == "customers":
        data, task, skewed_classes = out / "synthetic-customers.csv", {"label": "tier"}, 2
        if not data.exists():
            out.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_customers(data, 8000)
    document: dict[str, Any] = {
        "task": task,
        "training": {"rounds": 10},
        "scoring": {"rounds": [2, 10]},
        "network": {"coordinator_port": port, "contribution_port": port + 1, "gan_port": port + 2},
        "split": {"data": data, "seed_samples": 200, "test_samples": 1000},
        "groups": [
            {"name": "large", "samples": 3000, "share_gain": True},
            {"name": "small", "samples": 300, "share_gain": True},
            {"name": "skewed", "samples": 600, "classes": skewed_classes, "share_gain": True},
            {"name": "mislabelled", "samples": 800, "wrong_labels": 0.5, "measure_gain": False},
            {"name": "flipper", "samples": 800, "behaviour": "label-flip"},
            {"name": "free-rider", "samples": 800, "behaviour": "free-rider"},
        ],
    }
    return parse_settings(document, Path.cwd())
