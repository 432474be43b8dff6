"""The version of the conversation between a site and the coordinator."""

from fedcore.errors import Incompatible

# Raised only by a change that the other side could not ignore.
PROTOCOL = 1


def check_protocol(theirs: int) -> None:
    """Zero is a client written against the protos, which states no version."""
    if theirs not in (0, PROTOCOL):
        cure = "Upgrade fedmerit here" if theirs < PROTOCOL else "Install the operator's version"
        raise Incompatible(
            f"This site speaks protocol {theirs}, and the coordinator {PROTOCOL}. {cure}."
        )
