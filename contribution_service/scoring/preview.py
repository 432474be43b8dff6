"""Pictures and distributions of an exam, small enough for a page."""

import base64
import io
from collections.abc import Iterator
from itertools import islice

import numpy as np
from PIL import Image

from contribution_service.scoring.bins import Bins, bins_of
from fedcore.messages.preview import ColumnPreview, Distribution, ExamPreview, Gallery
from fedcore.messages.schema import Schema
from fedcore.samples import Array, Samples, concatenate

IMAGES_OF_A_CLASS = 8
MOST_IMAGES = 200
LONGEST_SIDE = 48
MOST_COLUMNS = 24
MOST_TABLE_CLASSES = 6


def preview_exam(schema: Schema, seeds: Samples, generated: Samples) -> ExamPreview:
    if not len(generated):
        return ExamPreview()
    if schema.image:
        return ExamPreview(galleries=_galleries(schema, generated))
    return ExamPreview(columns=list(islice(_columns(schema, seeds, generated), MOST_COLUMNS)))


def _galleries(schema: Schema, generated: Samples) -> list[Gallery]:
    labels = np.unique(generated.labels)[:MOST_IMAGES]
    each = min(IMAGES_OF_A_CLASS, MOST_IMAGES // len(labels))
    return [
        Gallery(
            class_name=schema.classes[label],
            png=_strip(generated.features[np.flatnonzero(generated.labels == label)[:each]]),
        )
        for label in labels
    ]


def _strip(images: Array) -> str:
    pixels = np.concatenate(images, axis=1)
    strip = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    strip.thumbnail((LONGEST_SIDE * len(images), LONGEST_SIDE))
    file = io.BytesIO()
    strip.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def _columns(schema: Schema, seeds: Samples, generated: Samples) -> Iterator[ColumnPreview]:
    rows = concatenate([seeds, generated])
    is_seed = np.arange(len(rows)) < len(seeds)
    labels = np.sort(np.argsort(-np.bincount(seeds.labels), kind="stable")[:MOST_TABLE_CLASSES])
    for name, bins in bins_of(schema, rows.features, is_seed):
        classes = [
            Distribution(
                class_name=schema.classes[label],
                seeds=_shares(bins, (rows.labels == label) & is_seed),
                generated=_shares(bins, (rows.labels == label) & ~is_seed),
            )
            for label in labels
        ]
        yield ColumnPreview(name=name, bins=bins.names, classes=classes)


def _shares(bins: Bins, chosen: Array) -> list[float]:
    counts = np.bincount(bins.of_row[chosen], minlength=len(bins.names))
    return [round(float(share), 3) for share in counts / max(counts.sum(), 1)]
