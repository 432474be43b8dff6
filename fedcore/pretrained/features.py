"""A frozen backbone's features. Each image goes through it once on a machine."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from fedcore.errors import InvalidInput
from fedcore.messages.backbone import Backbone
from fedcore.messages.schema import ImageShape
from fedcore.samples import Array
from fedcore.system.cache import cache_folder, sweep
from fedcore.system.progress import tracked

FORMAT = 1  # raise it when the same image would get other features
BATCH_IMAGES = 8  # more spill out of the processor's cache
GPU_BATCH_IMAGES = 64
BUSY_SECONDS = 600


def standardised_features(backbone: Backbone, images: Array) -> Array:
    features = raw_features(backbone, images)
    features -= np.array(backbone.center, np.float32)
    features /= backbone.scale
    return features


def raw_features(backbone: Backbone, images: Array) -> Array:
    """They are stored batch by batch under each image's hash, so no work is lost or repeated."""
    keys = [hashlib.sha256(np.ascontiguousarray(image).data).digest() for image in images]
    with _cache(backbone, images.shape[1:]) as cache:

        def stored(key: bytes) -> bytes:
            found = cache.execute("SELECT features FROM images WHERE hash = ?", [key]).fetchone()
            return bytes(found[0]) if found else b""

        missing = list({key: row for row, key in enumerate(keys) if not stored(key)}.values())
        for rows, features in _computed(backbone, images, missing) if missing else ():
            with cache:
                entries = zip((keys[row] for row in rows), map(bytes, features), strict=True)
                cache.executemany("INSERT OR IGNORE INTO images VALUES (?, ?)", entries)
        content = bytearray()
        for key in keys:
            content += stored(key)
    return np.frombuffer(content, np.float32).reshape(len(keys), -1)


def _computed(
    backbone: Backbone, images: Array, rows: list[int]
) -> Iterator[tuple[list[int], Array]]:
    # Only now, since these take seconds to import.
    import torch

    from fedcore.pretrained.network import frozen_extractor
    from fedcore.training.batches import as_inputs
    from fedcore.training.device import best_device, fast_precision, seeded

    _, height, width, channels = images.shape
    with seeded(0):
        extractor = frozen_extractor(
            backbone, ImageShape(height=height, width=width, channels=channels)
        )
    size = BATCH_IMAGES if best_device().type == "cpu" else GPU_BATCH_IMAGES
    batches = [rows[first : first + size] for first in range(0, len(rows), size)]
    for batch in tracked(batches, "Computing features", len(rows), len):
        # Rounding depends on the size of a batch, and an image's features should not.
        inputs = as_inputs(images[np.resize(batch, size)], best_device())
        with torch.no_grad(), fast_precision(inputs):
            features = extractor(inputs)[: len(batch)]
        if not features.isfinite().all():
            raise InvalidInput("The pretrained network gave features that are not numbers.")
        yield batch, features.cpu().numpy()


@contextmanager
def _cache(backbone: Backbone, shape: tuple[int, ...]) -> Iterator[sqlite3.Connection]:
    facts = backbone.model_dump_json(include={"blueprint", "preprocessing", "sha256"})
    name = hashlib.sha256(f"{FORMAT} {shape} {facts}".encode()).hexdigest()[:32]
    path = cache_folder("features") / f"{name}.db"
    path.touch(mode=0o600)
    sweep(path.parent)
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as cache:
            cache.execute(
                "CREATE TABLE IF NOT EXISTS images (hash BLOB PRIMARY KEY, features BLOB)"
            )
            yield cache
    except sqlite3.DatabaseError as error:
        raise InvalidInput(
            f"The cache of features {path} cannot be used ({error}). Delete it, or set "
            "FEDMERIT_CACHE to a folder on another disk."
        ) from error
