"""Brings a run store of format 1 up to date. The ledger's lines stay as they are."""

import json
import sqlite3

from coordinator.store.records import Member, Round
from fedcore.ledger import entries
from fedcore.security.signatures import line_hash

LEDGER_HEAD = "CREATE TABLE ledger_head (only INTEGER PRIMARY KEY, entries, hash, older_rounds)"
# The feature map is kept here too, under no site's name.
SUMMARIES = "CREATE TABLE summaries (site, sha256, content BLOB, PRIMARY KEY (site, sha256))"


def from_format_1(database: sqlite3.Connection) -> None:
    """Within the caller's transaction."""
    database.execute(LEDGER_HEAD)
    database.execute(SUMMARIES)
    for name, text in database.execute("SELECT name, record FROM members").fetchall():
        member = Member.model_validate(json.loads(text), extra="ignore").model_dump_json()
        database.execute("UPDATE members SET record = ? WHERE name = ?", (member, name))
    ((rounds,),) = database.execute("SELECT count(*) FROM ledger WHERE kind = 'round'")
    last = database.execute("SELECT number, line FROM ledger ORDER BY number DESC LIMIT 1")
    for number, line in last.fetchall():
        head = (number, line_hash(line.encode()), rounds)
        database.execute("INSERT INTO ledger_head VALUES (1, ?, ?, ?)", head)
    for (number,) in database.execute("SELECT number FROM rounds").fetchall():
        ((text,),) = database.execute("SELECT record FROM rounds WHERE number = ?", [number])
        database.execute("UPDATE rounds SET record = ? WHERE number = ?", (_round(text), number))


def with_words(entry: entries.Round, record: Round) -> entries.Round:
    """An entry of format 1 lacks the wording of findings and the test results. They set no pay."""
    uploads = entry.uploads | {
        site: entry.uploads[site].model_copy(update={"detail": finding.detail})
        for site, finding in record.findings.items()
    }
    scoring = entry.scoring
    if scoring and record.scores:
        words = {
            score.finding.site: {"detail": score.finding.detail, "note": score.note}
            for score in reversed(record.scores.sites)  # a late audit's come after the round's
        }
        scores = {site: one.model_copy(update=words[site]) for site, one in scoring.scores.items()}
        scoring = scoring.model_copy(update={"scores": scores})
    return entry.model_copy(
        update={
            "uploads": uploads,
            "scoring": scoring,
            "test_accuracy": record.measurement.accuracy,
            "balanced_accuracy": record.measurement.balanced_accuracy,
        }
    )


def _round(text: str) -> str:
    record = json.loads(text)
    record["counts"] = {
        site: stake | {"was_agreed": stake["unagreed"] is None}
        for site, stake in record["stakes"].items()
    }
    record["excluded"] = {site: why["reason"] for site, why in record["exclusions"].items()}
    return Round.model_validate(record, extra="ignore").model_dump_json()
