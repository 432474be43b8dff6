"""From the part that was trained to the whole network, without torch."""

from fedcore.messages.schema import Schema
from fedcore.models.tensors import Tensors
from fedcore.pretrained.weights import BACKBONE, FIXED_FACTORS, TRAINED_FACTORS, read_weights


def whole_model(trained: Tensors, schema: Schema) -> tuple[Tensors, Schema]:
    """A model that needs no other file, and its schema. Most models are whole already."""
    if not (backbone := schema.backbone) or not backbone.is_frozen:
        return trained, schema
    weights = read_weights(backbone, BACKBONE)
    for index, (name, fixed) in enumerate(sorted(read_weights(backbone, FIXED_FACTORS).items())):
        change = trained[f"{TRAINED_FACTORS}{index}"].T @ fixed
        weights[name] = weights[name] + change.reshape(weights[name].shape)
    tensors = {BACKBONE + name: array for name, array in weights.items()}
    tensors |= {name: array for name, array in trained.items() if name.startswith("head.")}
    whole = backbone.model_copy(update={"train": "all"})
    return tensors, schema.of_files.model_copy(update={"backbone": whole})
