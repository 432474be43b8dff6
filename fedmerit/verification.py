"""Checks of statements and ledgers. They need no network, and nothing but the files."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from pydantic import ValidationError

from coordinator import ledger
from coordinator.contributions import Earnings, earnings, points_of, total_points
from coordinator.records import Member, Round
from coordinator.reporting.statements import STATEMENT_INDENT, Statement
from fedcore.errors import FedmeritError, InvalidInput
from fedcore.security.certificates import PublicKey
from fedcore.security.signatures import Head, SignedHead, line_hash, open_signed

MAX_STATEMENT_BYTES = 64 << 20
MAX_LINE_BYTES = 256 << 20
ENTRY_START = b'{"number":'


class Unverified(FedmeritError):
    """The files are well formed, but do not prove what they say."""


@dataclass
class Chain:
    """A ledger whose every link, and seal, has been checked."""

    path: Path
    key: PublicKey
    hashes: list[str]

    def holds(self, head: Head) -> bool:
        return self.hashes[head.entries - 1 : head.entries] == [head.hash]

    def events(self, count: int) -> Iterator[ledger.Event]:
        for _, line in zip(range(count), _lines(self.path), strict=False):
            yield ledger.Entry.model_validate_json(line).event


@dataclass
class Replay:
    """What a ledger's first entries come to."""

    rule: str = ""
    rounds: int = 0
    members: dict[str, Member] = field(default_factory=dict)
    # The latest quality, with its interval.
    scores: dict[str, tuple[float, float, float]] = field(default_factory=dict)
    models: set[str] = field(default_factory=set)
    earned: Earnings = field(default_factory=dict)

    @property
    def points(self) -> float:
        return total_points(self.earned.values())


def is_ledger(path: Path) -> bool:
    with _existing(path).open("rb") as file:
        return file.read(len(ENTRY_START)) == ENTRY_START


def read_statement(path: Path) -> tuple[Statement, PublicKey]:
    """With its signature and its own arithmetic checked."""
    if _existing(path).stat().st_size > MAX_STATEMENT_BYTES:
        raise InvalidInput(f"{path} is too large to be a statement.")
    content, key = open_signed(path.read_bytes(), "statement", str(path), STATEMENT_INDENT)
    try:
        statement = Statement.model_validate(content)
    except ValidationError:
        raise InvalidInput(f"{path} is signed, but is not a valid statement.") from None
    site, total = statement.site, statement.run.points
    for line in site.earnings:
        expected = line.rounds * line.samples * line.merit / max(line.copies, 1)
        _require_equal(
            f"points for rounds {line.first_round} to {line.last_round}", line.points, expected
        )
    _require_equal("share", site.contribution, points_of(site.earnings) / total if total else 0.0)
    return statement, key


def read_chain(path: Path) -> Chain:
    """The seal is opened first, since it has the format of the entries."""
    last = deque(_lines(_existing(path)), maxlen=1)
    if not last or last[0].startswith(ENTRY_START):
        raise Unverified(f"{path} lacks the seal that ends a ledger. Its end has been removed.")
    seal, key = open_signed(last[0], "ledger", f"The last line of {path}", None)
    hashes: list[str] = []
    for number, (line, _) in enumerate(pairwise(_lines(path)), 1):
        try:
            entry = ledger.Entry.model_validate_json(line)
        except ValidationError:
            raise Unverified(f"Line {number} of {path} has been changed: it is no entry.") from None
        if entry.number != number:
            raise Unverified(f"Entry {number} has been removed from {path}, or moved.")
        if entry.previous != (hashes[-1] if hashes else ""):
            raise Unverified(f"Entry {number} of {path}, or the one before, has been changed.")
        hashes.append(line_hash(line.removesuffix(b"\n")))
    if not hashes or seal != {"entries": len(hashes), "hash": hashes[-1]}:
        raise Unverified(f"The last entries of {path} have been changed or removed.")
    return Chain(path, key, hashes)


def replay(chain: Chain, entries: int) -> Replay:
    """The shares again, by the very code that the coordinator runs."""
    result = Replay()
    for number, event in enumerate(chain.events(entries), 1):
        if isinstance(event, ledger.Rules):
            if result.rule not in ("", event.rule):
                raise Unverified(f"Entry {number} of the ledger changes the scoring rule.")
            result.rule = event.rule
        elif not result.rule:
            raise Unverified("The ledger does not open with its rules.")
        elif isinstance(event, ledger.Standing):
            result.members[event.member.name] = event.member
        elif isinstance(event, ledger.Ended):
            result.models.add(event.model_sha256)
        else:
            result.rounds += 1
            result.scores |= {
                score.finding.site: (score.quality, score.quality_low, score.quality_high)
                for score in (event.round.scores.sites if event.round.scores else [])
            }
            if not _fits(event.round, result):
                raise Unverified(
                    f"Entry {number} of the ledger is not a valid round {result.rounds}."
                )
    played = (event.round for event in chain.events(entries) if isinstance(event, ledger.Played))
    result.earned = earnings(played, result.members, result.rule)
    return result


def check_against(statement: Statement, chain: Chain) -> None:
    if not chain.holds(statement.run.head):
        raise Unverified(_not_held(statement.run.head, chain, "the statement"))
    books, site = replay(chain, statement.run.head.entries), statement.site
    if books.earned.get(site.name, []) != site.earnings:
        raise Unverified(f"The ledger gives {site.name} other earnings than its statement does.")
    member, run = books.members.get(site.name), statement.run
    score = books.scores.get(site.name, (0.0, 0.0, 0.0))
    for what, stated, entered in (
        ("rule", run.rule, books.rule),
        ("number of rounds", run.rounds, books.rounds),
        ("number of sites", run.sites, len(books.members)),
        ("status", site.status, member and member.status),
        ("agreed count", site.samples_agreed, member and member.agreed_samples),
        ("quality", (site.quality, site.quality_low, site.quality_high), score),
    ):
        if stated != entered:
            raise Unverified(f"The statement gives {stated} as the {what}, the ledger {entered}.")
    _require_equal("total of all sites' points", statement.run.points, books.points)
    if statement.run.model_sha256 not in {"", *books.models}:
        raise Unverified("The statement names a final model that the ledger does not.")


def check_heads(path: Path, chain: Chain) -> int:
    """The number of different heads that the site was sent. All must be in the ledger."""
    seen = set()
    for line in _lines(_existing(path)):
        try:
            head = SignedHead.model_validate_json(line)
        except ValidationError:  # cut short by a crash
            continue
        if not head.is_by(chain.key):
            raise Unverified(f"{path} has a head that the ledger's authority did not sign.")
        if not chain.holds(head):
            raise Unverified(_not_held(head, chain, str(path)))
        seen.add(head.entries)
    return len(seen)


def _fits(record: Round, books: Replay) -> bool:
    sites = record.findings.keys() <= record.stakes.keys() <= books.members.keys()
    return sites and record.number == books.rounds


def _not_held(head: Head, chain: Chain, source: str) -> str:
    if head.entries > len(chain.hashes):
        return (
            f"{chain.path} has {len(chain.hashes)} entries, but {source} shows that there were "
            f"{head.entries}. It is an old copy, or was cut. Ask the operator for the whole ledger."
        )
    return (
        f"The ledger has been rewritten, or restored from a backup: entry {head.entries} is not "
        f"the one that was signed in {source}."
    )


def _require_equal(what: str, stated: float, computed: float) -> None:
    if not math.isclose(stated, computed, rel_tol=1e-9):
        raise Unverified(f"The statement gives {stated} as the {what}, but it comes to {computed}.")


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while line := file.readline(MAX_LINE_BYTES):
            yield line


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise InvalidInput(f"There is no file at {path}.")
    return path
