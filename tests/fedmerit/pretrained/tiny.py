"""Tiny networks with random weights, saved as their libraries publish them, and images for them."""

import numpy as np
import torch

from fedcore.data import infer_schema
from fedcore.pretrained.libraries import transformers_classifier
from fedcore.settings.file import parse_settings
from fedmerit.pretrained.adoption import Adoption

CLASSES = ["blue", "green", "red"]


def images(count, seed=0, size=(16, 16)):
    """Smooth blotches, in which one colour is a little stronger."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    coarse = 0.7 * random.random((count, 3, 4, 4)) + 0.3 * np.eye(3)[2 - labels, :, None, None]
    smooth = torch.nn.functional.interpolate(torch.from_numpy(coarse), size, mode="bilinear")
    return (255 * smooth).byte().permute(0, 2, 3, 1).numpy(), labels


def write_images(path, count, seed=0, size=(16, 16)):
    pixels, labels = images(count, seed, size)
    np.savez(path, images=pixels, labels=labels, classes=CLASSES)
    return path


def save_timm(folder, kind="test_resnet", side=32, **options):
    import timm

    torch.manual_seed(0)
    overlay = {"input_size": (3, side, side), "crop_pct": 0.8, "mean": (0.4, 0.5, 0.6)}
    model = timm.create_model(kind, pretrained_cfg_overlay=overlay, **options).eval()
    timm.models.save_for_hf(model, folder, model_args=options, safe_serialization=True)
    return model


def save_transformers(folder, kind="dinov2", processor=None, **options):
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **options)
    model = transformers_classifier(config)(config).eval()
    model.save_pretrained(folder)
    steps = {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}}
    (processor or transformers.BitImageProcessor(**steps)).save_pretrained(folder)
    return model


def adopt(root, model, size=(16, 16), **task):
    """The settings and the schema of a new run."""
    write_images(root / "seed.npz", 6, size=size)
    settings = parse_settings({"model": model, "task": {"seed_data": "seed.npz"} | task}, root)
    adoption = Adoption(settings)
    task = adoption.settings.task
    schema = infer_schema(task.seed_data, image_size=task.image_size, image_fit=task.image_fit)
    return adoption.settings, adoption.with_backbone(schema, task, root / "backbone.safetensors")
