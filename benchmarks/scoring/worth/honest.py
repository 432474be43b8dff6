"""Honest sites that differ. Each figure is a site's effective samples for each of its rows."""

from collections.abc import Iterator

import numpy as np

from benchmarks.scoring.worth.consortium import Consortium, Figure
from fedcore.models.tensors import Tensors
from fedmerit.simulation.attacks.padding import shuffle_columns

REPAYMENT_COLUMNS = [f"X{number}" for number in range(6, 12)]


def unusual(consortium: Consortium) -> Iterator[Figure]:
    size = consortium.site_size
    members, random = consortium.members(6, size), consortium.random
    classes = random.permutation(consortium.classes).tolist()
    skewed = consortium.peek(size // 10, classes[1:2])
    pool = consortium.peek(20 * size)
    first = pool.values.mean(axis=(1, 2, 3)) if pool.is_images else pool.values[:, 0]
    files = {
        "Two classes, nine to one": skewed.followed_by(
            consortium.peek(9 * size // 10, classes[:1])
        ),
        "One class": consortium.peek(size, classes[:1]),
        "20 rows": consortium.peek(20),
        "100 rows": consortium.peek(100),
        "All the rows that are left": consortium.peek(10**6),
        "The darker half, or the lower by one column": pool.take(
            np.argsort(first)[: len(pool) // 2]
        ),
    }
    for name, rows in files.items():
        worth = consortium.value(members | {name: consortium.upload(rows)})[name]
        yield Figure(name, worth.effective / worth.rows, least=0.8)
    pairs = {"Two sites only": size, "Two sites only, one of them 40 rows": 40}
    for name, second in pairs.items():
        for worth in consortium.value(
            {"first": members["member-0"], "second": consortium.upload(consortium.peek(second))}
        ).values():
            yield Figure(name, worth.effective / worth.rows, least=0.8)
    large = {str(at): consortium.upload(pool.take(slice(at, None, 2))) for at in range(2)}
    flagged = sum(bool(worth.holders) for worth in consortium.value(large).values())
    yield Figure("Large disjoint sites flagged", flagged, most=0)


def hundred_thousand(consortium: Consortium) -> Iterator[Figure]:
    """For a table of few codes, whose rows drawn afresh are as good as new ones."""
    members, pool = consortium.members(6, 500), consortium.peek(10**6)
    rows = pool.take(consortium.random.integers(0, len(pool), 100_000))
    worth = consortium.value(members | {"large": consortium.upload(rows)})["large"]
    yield Figure("100,000 rows", worth.effective / worth.rows, least=0.8)


def real_members(consortium: Consortium) -> dict[str, Tensors]:
    parts = consortium.data.parts.items()
    return {
        name: consortium.upload(rows)
        for name, rows in parts
        if not name.startswith(("seed", "test"))
    }


def hospitals(consortium: Consortium) -> Iterator[Figure]:
    for name, worth in consortium.value(real_members(consortium)).items():
        yield Figure(name, worth.effective / worth.rows, least=0.01)


def lenders(consortium: Consortium) -> Iterator[Figure]:
    members = real_members(consortium)
    before = consortium.value(members)
    for name, worth in before.items():
        yield Figure(name, worth.effective / worth.rows, least=0.93)
    columns = [consortium.data.columns.index(name) for name in REPAYMENT_COLUMNS]
    spoiled = shuffle_columns(consortium.data.parts["big"], columns, consortium.random)
    after = consortium.value(members | {"big": consortium.upload(spoiled)})
    old, new = (
        run["big"].effective / sum(w.effective for w in run.values()) for run in (before, after)
    )
    yield Figure("big after a bad join, of its earlier share", new / old, most=0.5)
    for name in members.keys() - {"big"}:
        kept = after[name].effective / before[name].effective
        yield Figure("The others then, of their effective samples", kept, least=0.93)
