"""The pretrained network that a federation starts from, without its output layer."""

from typing import Annotated, Literal

from pydantic import Field

from fedcore.record import Record

Library = Literal["timm", "transformers", "torchvision"]
TrainedPart = Literal["all", "head", "lora"]

MAX_INPUT_SIDE = 1024
MAX_CONFIG_CHARACTERS = 20_000


class Blueprint(Record):
    """How to build it. `kind` selects from a list of the library, and `options` is JSON."""

    library: Library
    version: str = ""  # of the library at the centre, for error messages
    kind: str
    options: Annotated[str, Field(max_length=MAX_CONFIG_CHARACTERS)] = "{}"


class Preprocessing(Record):
    """An image is resized to a square of `frame` pixels, of which the central `side` are kept."""

    side: Annotated[int, Field(ge=1, le=MAX_INPUT_SIDE)]
    frame: Annotated[int, Field(ge=1, le=2 * MAX_INPUT_SIDE)]
    interpolation: Literal["bilinear", "bicubic"]
    # For each channel, of pixels from 0 to 1.
    mean: Annotated[list[float], Field(min_length=1, max_length=3)]
    deviation: Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=1, max_length=3)]


class Backbone(Record):
    """The output layer takes (features − center) ÷ scale. Both come from the seed samples."""

    blueprint: Blueprint
    preprocessing: Preprocessing
    train: TrainedPart
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    file_bytes: Annotated[int, Field(ge=0)]
    center: list[float] = []
    scale: Annotated[float, Field(gt=0)] = 1.0
    has_batch_norm: bool = False

    @property
    def head_gain(self) -> float:
        """How much faster the output layer learns than a backbone that trains with it.

        Its inputs are this much larger and its weights this much smaller, so one rate suits both.
        Batch norm undoes much of a step's harm, so such a backbone may learn faster.
        """
        if self.is_frozen:
            return 1
        return 10 if self.has_batch_norm else 100

    @property
    def is_frozen(self) -> bool:
        """Whether its weights stay out of the models that are sent."""
        return self.train != "all"
