"""Logs, as text or as one JSON object a line. Either way, an event is one line."""

import json
import logging
from datetime import UTC, datetime
from typing import Literal

from fedcore.text import printable

LogFormat = Literal["text", "json"]


def fields(event: str, **values: object) -> dict[str, object]:
    """For a logging call's `extra`."""
    return {"fields": {"event": event, **values}}


def configure_logs(style: LogFormat) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if style == "json" else _Text())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("fedmerit").setLevel(logging.INFO)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(record.message)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)
