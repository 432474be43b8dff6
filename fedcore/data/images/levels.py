"""Which level of folders names the classes. Above it may lie a wrapper, splits or sites."""

import re
from collections.abc import Collection, Iterable

from fedcore.data import names
from fedcore.data.images.listing import Listing
from fedcore.data.messages import listed, note, problem, warn

TRAINING = {"train", "training"}
SPLITS = TRAINING | {"test", "testing", "val", "valid", "validation", "eval", "dev", "holdout"}
PARTS = SPLITS | {"client", "site", "fold", "split", "part", "batch", "shard", "hospital", "centre"}
DATE = re.compile(r"(19|20)\d\d(\D.*|\d{2,4})?")


def words(name: str) -> set[str]:
    """'trainSet_2' has the words train and set."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def all_known(folders: Iterable[str], classes: Collection[str]) -> bool:
    known = names.positions(classes)
    return all(names.key(folder) in known for folder in folders)


def subfolders(listing: Listing, level: int) -> dict[str, set[str]]:
    """The folders at this level that hold images, with their own. "" is for images in none."""
    found: dict[str, set[str]] = {}
    for folders in {parts[:-1][level : level + 2] for parts in listing.images}:
        top, inner, *_ = (*folders, "", "")
        found.setdefault(top, set()).add(inner)
    return dict(sorted(found.items()))


def lies_above_classes(listing: Listing, level: int, classes: Collection[str]) -> bool:
    """`classes` are the schema's, if there is one. Splits stop the reading."""
    below = subfolders(listing, level)
    tops, inner = [top for top in below if top], set[str]().union(*below.values())
    if classes and all_known(tops, classes):
        return False
    # As in photos/dog/2024/1.png, dates sort a class's images and are no classes themselves.
    could_be_classes = not all(DATE.fullmatch(name) for name in inner - {""})
    if len(below) == 1 and tops:
        return could_be_classes or bool(listing.tables(level + 1))
    if "" in inner:
        _refuse_splits(listing, level, tops)
        return False
    repeat = could_be_classes and len(inner) < sum(map(len, below.values()))
    are_parts = repeat and all(words(top) & PARTS for top in tops)
    if not listing.is_picked:
        _refuse_splits(listing, level, tops)
    if (classes and all_known(inner, classes)) or (listing.is_picked and _are_splits(tops)):
        are_parts = True
    elif are_parts and not listing.is_picked:
        raise problem(
            listing.source,
            f"the folders {listed(tops)} are parts of a data set, not classes. Name one of them, "
            f"such as {_place(listing, level, tops[0])}, or {_place(listing, level, '*')} for all.",
        )
    if are_parts:
        note(listing.source, f"the folders {listed(tops)} are read together.")
    elif repeat and all(found == inner for found in below.values()) and len(inner) > 1:
        warn(
            listing.source,
            f"the classes are {listed(tops)}, and each holds the folders {listed(sorted(inner))}. "
            f"If those are the classes, name one folder, like {_place(listing, level, tops[0])}.",
        )
    return are_parts


def _are_splits(folders: list[str]) -> bool:
    """One such word is not enough: a train is also a vehicle, and a test may be positive."""
    kinds = [frozenset(found) for folder in folders if (found := words(folder) & SPLITS)]
    return len(set(kinds)) > 1 and len(kinds) > len(folders) / 2


def _refuse_splits(listing: Listing, level: int, folders: list[str]) -> None:
    if _are_splits(folders):
        best = max(folders, key=lambda folder: bool(words(folder) & TRAINING))
        raise problem(
            listing.source,
            f"the folders {listed(folders)} are splits, not classes. "
            f"Name one of them, such as {_place(listing, level, best)}.",
        )


def _place(listing: Listing, level: int, folder: str) -> str:
    base = listing.root if listing.is_picked else listing.source
    return str(base.joinpath(*listing.images[0][:level], folder))
