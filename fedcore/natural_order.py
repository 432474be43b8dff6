"""The order in which people expect names: p2 before p10, whatever the case."""

import re


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A key for sorting. No result may depend on it, only what is shown."""
    parts = re.split("([0-9]+)", name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name
