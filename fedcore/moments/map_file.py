"""A feature map that came in a message."""

import numpy as np

from fedcore.errors import InvalidInput
from fedcore.messages.schema import Schema
from fedcore.models.tensors import ModelLayout, deserialise
from fedcore.moments.feature_map import FeatureMap
from fedcore.samples import Samples


def read_feature_map(schema: Schema, content: bytes) -> FeatureMap:
    """Refuses any that could not have been fitted to samples of this schema."""
    tensors = deserialise(content)
    blank = np.zeros((2, *schema.sample_shape), np.uint8 if schema.image else np.float32)
    usual = FeatureMap.fit(schema, Samples(blank, np.zeros(2, np.int64)), 0).tensors
    if ModelLayout.of(tensors).layout != ModelLayout.of(usual).layout:
        raise InvalidInput("The feature map has the wrong tensors for this federation's data.")
    found = FeatureMap(schema, tensors)
    is_finite = all(np.isfinite(tensor).all() for tensor in tensors.values())
    has_scales = found.bandwidth > 0 and (tensors["signature_scale"] > 0).all()
    if not (is_finite and has_scales and found.seed >= 0):
        raise InvalidInput("The feature map holds impossible numbers.")
    return found
