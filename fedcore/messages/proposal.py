"""What a site asks to have changed in a provisional schema. docs/schema.md has the rules."""

import math
from typing import Annotated

from pydantic import Field

from fedcore.record import Record

# Nothing that fewer of a site's rows share is proposed, nor what under this part of them share.
FEWEST_ROWS = 10
LEAST_SHARE = 0.002
MOST_ADDITIONS = 512
LONGEST_VALUE = 100  # anything longer is free text
MOST_DOUBLINGS = 20


class Addition(Record):
    """A category that the column lacks. The empty value stands for missing cells."""

    column: str
    value: Annotated[str, Field(max_length=LONGEST_VALUE)]


class Proposal(Record):
    """It holds no counts. `additions` are in order, the commonest first."""

    additions: Annotated[list[Addition], Field(max_length=MOST_ADDITIONS)] = []
    # For each column whose numbers do not fit its `scale`, how often to double that, or halve it.
    doublings: dict[str, Annotated[int, Field(ge=-MOST_DOUBLINGS, le=MOST_DOUBLINGS)]] = {}


def rows_needed(rows: int, fewest: int = FEWEST_ROWS) -> int:
    """How many of a site's rows must share a value before it may leave the site."""
    return max(fewest, math.ceil(LEAST_SHARE * rows))
