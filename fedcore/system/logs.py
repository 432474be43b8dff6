"""Logs, as text or as one JSON object a line. Either way, an event is one line."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Literal, TextIO

from fedcore.text import printable

LogFormat = Literal["text", "json"]


def fields(event: str, **values: object) -> dict[str, object]:
    """For a logging call's `extra`."""
    return {"fields": {"event": event, **values}}


def configure_logs(style: LogFormat) -> None:
    handler = _ToStandardError()
    handler.setFormatter(_Json() if style == "json" else _Text())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("fedmerit").setLevel(logging.INFO)


class _ToStandardError(logging.StreamHandler[TextIO]):
    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr  # a progress bar stands in for it, to keep lines above itself
        super().emit(record)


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
