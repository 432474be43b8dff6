"""Pictures and distributions of an exam, small enough for a page."""

import base64
import io

import numpy as np
from PIL import Image

from fedcore.preview import ExamPreview, Gallery
from fedcore.samples import Array, Samples
from fedcore.schema import Schema

IMAGES_OF_A_CLASS = 8


def preview_exam(schema: Schema, seeds: Samples, generated: Samples) -> ExamPreview:
    galleries = [
        Gallery(class_name=name, png=_strip(images[:IMAGES_OF_A_CLASS]))
        for label, name in enumerate(schema.classes)
        if schema.image and len(images := generated.features[generated.labels == label])
    ]
    return ExamPreview(galleries=galleries)


def _strip(images: Array) -> str:
    file = io.BytesIO()
    Image.fromarray(np.concatenate(images, axis=1).squeeze()).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()
