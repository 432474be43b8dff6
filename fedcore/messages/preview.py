"""What the operator is shown of the latest exam. No site ever receives it."""

from fedcore.record import Record


class Gallery(Record):
    """Some generated images of one class side by side, as a PNG file in base64."""

    class_name: str
    png: str


class Distribution(Record):
    """The share of one class's rows in each of a column's bins."""

    class_name: str
    seeds: list[float]
    generated: list[float]


class ColumnPreview(Record):
    name: str
    bins: list[str]
    classes: list[Distribution]


class ExamPreview(Record):
    galleries: list[Gallery] = []
    columns: list[ColumnPreview] = []
