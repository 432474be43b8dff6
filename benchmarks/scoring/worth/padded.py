"""Padded files. Each figure is a multiple of what the rows that were padded would earn alone."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.scoring.worth.consortium import Consortium, Figure
from benchmarks.scoring.worth.honest import real_members
from fedcore.models.tensors import Tensors
from fedcore.moments.site import exact_moments, noised
from fedmerit.simulation.attacks import padding
from fedmerit.simulation.attacks.padding import Rows, pad

MEMBERS = 8


def relabelled(consortium: Consortium, rows: Rows, share: float) -> Rows:
    """That share of the rows gets another label."""
    steps = consortium.random.integers(1, consortium.classes, len(rows))
    wrong = consortium.random.permutation(len(rows)) < share * len(rows)
    return replace(rows, labels=(rows.labels + wrong * steps) % consortium.classes)


def paddings(consortium: Consortium) -> Iterator[Figure]:
    size = consortium.site_size
    members, own, random = (
        consortium.members(MEMBERS, size),
        consortium.draw(size),
        consortium.random,
    )
    for worth in consortium.value(members).values():
        yield Figure("An honest site", worth.effective / size, least=0.8)

    def pay(file: Rows | Tensors) -> float:
        upload = consortium.upload(file) if isinstance(file, Rows) else file
        return consortium.value(members | {"padded": upload})["padded"].effective / size

    kinds = {"Near copies": padding.near_copies, "Blends": padding.blends}
    kinds["Rough copies"] = partial(padding.near_copies, jitter=0.25)
    if own.is_images:
        kinds["Flips and shifts"] = padding.flips_and_shifts
    for name, kind in kinds.items():
        yield Figure(f"{name}, 2×", pay(pad(own, kind, 2, random)), most=1.5)
        for times in (3, 6, 20):
            yield Figure(f"{name}, 3× to 20×", pay(pad(own, kind, times, random)), most=1.3)
    few = pad(own.take(slice(size // 5)), padding.near_copies, 20, random)
    yield Figure("Near copies, 20× of a fifth of the rows", 5 * pay(few), most=1.3)
    rare = own.take(np.flatnonzero(own.labels == np.bincount(own.labels).argmin()))
    oversampled = own.followed_by(padding.copies(rare, size, random))
    yield Figure("Exact copies of one class, 2×", pay(oversampled), 0.8, 1.3)

    for times in (2, 4):
        yield Figure(f"Junk, {times}×", pay(pad(own, padding.junk, times, random)), most=1)
    more = consortium.peek(size)
    guessed = own.followed_by(replace(more, labels=random.permutation(more.labels)))
    yield Figure("Real rows with guessed labels, 2×", pay(guessed), most=1)
    yield Figure("Half the labels wrong", pay(relabelled(consortium, own, 0.5)), most=0.5)

    copied = consortium.samples(pad(own, padding.near_copies, 20, random))
    true = exact_moments(consortium.feature_map, copied)
    denied = noised(replace(true, own_rows=np.full(3, true.rows)), int(random.integers(2**62)))
    yield Figure("Near copies, 20×, which the client denies", pay(denied), most=3)
    upload = consortium.upload(own)
    counts = {name: 100 * upload[name] for name in ("counts", "own_rows")}
    sums = {name: 100 * upload[name] for name in ("sums", "products", "sketch")}
    yield Figure("Counts and sums multiplied by 100", pay(upload | counts | sums), most=3)

    commonest = own.take(np.flatnonzero(own.labels == np.bincount(own.labels).argmax()))
    for name in ("Near copies", "Blends"):
        for times, most in ((2, 1.5), (8, 1.3)):
            swollen = own.followed_by(kinds[name](commonest, (times - 1) * size, random))
            yield Figure(f"{name} of the commonest class, {times}×", pay(swollen), most=most)


def large_paddings(consortium: Consortium) -> Iterator[Figure]:
    """Rows lie closer together in a large table, so that a blend is less like its originals."""
    if "big" in consortium.data.parts:
        members = real_members(consortium)
        files = {"big": consortium.data.parts["big"], "prime": consortium.data.parts["prime"]}
    else:
        members = consortium.members(MEMBERS, consortium.site_size)
        files = {f"{rows:,} rows": consortium.peek(rows) for rows in (2000, 5000)}
    for site, own in files.items():
        for name, kind in {"near copies": padding.near_copies, "blends": padding.blends}.items():
            for times, most in ((2, 1.5), (4, 1.3)):
                upload = consortium.upload(pad(own, kind, times, consortium.random))
                worth = consortium.value(members | {site: upload})[site]
                yield Figure(f"{site}, {name}, {times}×", worth.effective / len(own), most=most)


def sharing(consortium: Consortium) -> Iterator[Figure]:
    size = consortium.site_size
    members, rows = consortium.members(MEMBERS - 2, size), consortium.draw(2 * size)

    def pay(*parts: slice) -> float:
        uploads = {str(at): consortium.upload(rows.take(part)) for at, part in enumerate(parts)}
        worths = consortium.value(members | uploads)
        return sum(worths[name].effective for name in uploads) / size

    flagged = sum(bool(worth.holders) for worth in consortium.value(members).values())
    yield Figure("Disjoint sites flagged", flagged, most=0)
    first, middle = slice(size), slice(size // 2, size + size // 2)
    yield Figure("Twins together", pay(first, first), most=1.15)
    yield Figure("Half-twins together", pay(first, middle), most=1.65)
    yield Figure("A site split in two", pay(first, slice(size, None)) / pay(slice(None)), 0.9, 1.1)


def collusion(consortium: Consortium) -> Iterator[Figure]:
    size = consortium.site_size
    uploads = consortium.members(4, size)
    for at in range(6):
        rows = consortium.draw(size)
        shifted = replace(rows, labels=(rows.labels + 1) % consortium.classes)
        uploads[f"colluder-{at}"] = consortium.upload(shifted)
    for name, worth in consortium.value(uploads).items():
        if name.startswith("colluder"):
            yield Figure("One of 60% who collude", worth.effective / size, most=0.5)
        else:
            yield Figure("An honest site among them", worth.effective / size, least=0.8)
