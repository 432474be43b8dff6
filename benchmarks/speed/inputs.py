"""The files that all contenders share, and the one test of their final models."""

from pathlib import Path

import numpy as np

from benchmarks.speed.job import Job

SEED_SAMPLES = 200
TRAINING_FILE, TEST_FILE = "cifar10-train.npz", "cifar10-test.npz"


def write_inputs(job: Job, data: Path) -> None:
    """Sites that only nudge the weights have no data."""
    job.inputs.mkdir(exist_ok=True)
    with np.load(data / TRAINING_FILE) as arrays:
        images, labels = arrays["images"], arrays["labels"]
    order = np.random.default_rng(0).permutation(len(labels))
    parts = {job.seed_data: order[:SEED_SAMPLES]}
    if job.work != "nudge":
        shares = order[SEED_SAMPLES:][: job.sites * job.samples].reshape(job.sites, -1)
        parts |= dict(zip(map(job.site_data, job.site_names), shares, strict=True))
    for path, rows in parts.items():
        np.savez(path, images=images[rows], labels=labels[rows])
    if not job.first_model.exists():
        _write_first_model(job)


def _write_first_model(job: Job) -> None:
    import torch
    from safetensors.torch import save_file

    from benchmarks.speed.networks import build_network

    torch.manual_seed(0)
    save_file(build_network(job.network).state_dict(), job.first_model)


def final_accuracy(job: Job, data: Path) -> float:
    """In float32, on all the test images."""
    import torch
    from safetensors.torch import load_file

    from benchmarks.speed.networks import build_network
    from benchmarks.speed.site_work import read_images

    torch.set_num_threads(1)  # several would spin for each other if the machine is busy
    model = build_network(job.network).eval()
    model.load_state_dict(load_file(job.final_model))
    model.to(memory_format=torch.channels_last)
    images, labels = read_images(data / TEST_FILE)
    with torch.inference_mode():
        answers = torch.cat([model(batch).argmax(dim=1) for batch in images.split(50)])
    return float((answers == labels).float().mean())
