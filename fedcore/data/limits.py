"""The largest data that is read. Anything beyond is refused before the work starts."""

from pathlib import Path

from fedcore.data.messages import problem

ROWS = 10_000_000
COLUMNS = 2_000
TABLE_BYTES = 2 * 2**30
ENCODED_VALUES = 2**30
CLASSES = 1_000
IMAGES = 5_000_000
PIXELS = 64_000_000
EXPANSION = 200
SMALL_BYTES = 24 * 2**20
NPZ_BYTES = 8 * 2**30
# An archive of images may unpack to this size, or to this many times its own if that is more.
UNPACKED_BYTES = 2**30
UNPACKED_RATIO = 100


def require(path: Path, count: int, limit: int, things: str, cure: str) -> None:
    if count > limit:
        raise problem(path, f"{count:,} {things} are more than the limit of {limit:,}. {cure}")


def require_in_proportion(
    path: Path, packed: int, size: int, cure: str, small: int = SMALL_BYTES
) -> None:
    """A small file must not take the time and memory of a huge one."""
    if size > max(small, EXPANSION * packed):
        raise problem(
            path,
            f"it would take {size / 2**20:,.0f} MiB or more to read, which is over {EXPANSION} "
            f"times its size. {cure}",
        )
