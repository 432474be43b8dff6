"""Work on a large array goes by blocks of rows, so that no temporary is as large."""

from fedcore.samples import Array

BLOCK_VALUES = 100_000


def row_blocks(array: Array) -> list[slice]:
    size = max(1, BLOCK_VALUES // array.shape[1])
    return [slice(first, first + size) for first in range(0, len(array), size)]
