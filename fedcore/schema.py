"""How every site turns its files into the same tensors. It is taken from the seed data."""

from typing import Literal, NamedTuple

from fedcore.record import Record


class ImageShape(Record):
    height: int
    width: int
    channels: int


class Column(Record):
    name: str
    type: Literal["number", "category", "date", "ignored"]


class Block(NamedTuple):
    """Neighbouring features of an encoded row: one number, or a one-hot choice."""

    kind: Literal["number", "choice"]
    start: int
    width: int


class Schema(Record):
    classes: list[str]
    image: ImageShape | None = None
    label: str = ""
    columns: list[Column] = []

    def blocks(self) -> list[Block]:
        """The layout of an encoded table row."""
        raise NotImplementedError

    @property
    def sample_shape(self) -> tuple[int, ...]:
        if self.image:
            return (self.image.height, self.image.width, self.image.channels)
        return (sum(block.width for block in self.blocks()),)
