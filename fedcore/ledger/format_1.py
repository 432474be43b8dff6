"""Reads entries of format 1. Their lines cannot be rewritten, since sites hold their hashes."""

from collections import Counter
from typing import Any

from fedcore.ledger.entries import LEDGER_FORMAT, Score, Site

Fields = dict[str, Any]
CHANCE_REPEATS = 0.01


class Format1:
    """Give it a ledger's entries in order."""

    def __init__(self) -> None:
        self._counts_repeats = False
        self._data_changes: Counter[str] = Counter()

    def upgrade(self, entry: Fields) -> Fields:
        event = entry["event"]
        if event["kind"] == "rules":
            self._counts_repeats = bool(event["settings"]["scoring"]["count_repeats"])
            event = event | {"version": 1}
        elif event["kind"] == "site":
            event = {"kind": "site", "action": event["deed"], **_only(event["member"], Site)}
        elif event["kind"] == "round":
            event = self._round(event["round"])
        return entry | {"format": LEDGER_FORMAT, "event": event}

    def _round(self, record: Fields) -> Fields:
        self._data_changes.update(record.get("changed_data", []))
        return {
            "kind": "round",
            "number": record["number"],
            "start_model": record["start_model"],
            "model": record.get("model", ""),
            "seconds": record.get("seconds", 0.0),
            "uploads": {site: self._upload(record, site) for site in record["stakes"]},
            "scoring": self._scoring(record) if "scores" in record else None,
            "excluded": {site: why["reason"] for site, why in record.get("exclusions", {}).items()},
        }

    def _upload(self, record: Fields, site: str) -> Fields:
        stake, finding = record["stakes"][site], record.get("findings", {}).get(site)
        claimed, distinct = stake["claim"]["samples"], stake["claim"]["distinct_samples"]
        all_count = self._counts_repeats or distinct >= (1 - CHANCE_REPEATS) * claimed
        return {
            "claimed": claimed,
            "distinct": stake.get("unagreed") or (claimed if all_count else distinct),
            "credited": stake["credited"],
            "was_agreed": "unagreed" not in stake,
            "data": str(self._data_changes[site]),
            "model": record.get("uploads", {}).get(site, {}).get("model", ""),
            "fault": finding and finding.get("fault", "none"),
            "copy_group": (finding or {}).get("copy_group", ""),
            "weight": record.get("weights", {}).get(site),
        }

    def _scoring(self, record: Fields) -> Fields:
        sent = record.get("audits" if "audit_start" in record else "uploads", {})
        scores = {}
        for score in record["scores"]["sites"]:
            site = score["finding"]["site"]
            fields = score | score["finding"] | sent.get(site, {})
            upload = self._upload(record, site)
            scores[site] = _only(fields, Score) | {
                "data": upload["data"],
                # For a run that goes on under a later version of pay.
                "effective": score.get("merit", 0.0) * upload["distinct"],
            }
        return {
            "scheduled": not record.get("catch_up"),
            "scores": scores,
            "changed_data": record.get("changed_data", []),
            "shut_out": record.get("shut_out", []),
        }


def _only(fields: Fields, kind: type[Score | Site]) -> Fields:
    return {name: value for name, value in fields.items() if name in kind.model_fields}
