"""A run as TensorBoard event files."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fedcore.errors import InvalidInput
from fedcore.messages.reports import Update

FIGURES = {"accuracy", "balanced_accuracy", "auc", "log_loss", "brier", "calibration_error"}


@contextmanager
def event_files(folder: Path) -> Iterator[Callable[[Update], None]]:
    try:
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.compat.proto.summary_pb2 import Summary
        from tensorboard.summary.writer.event_file_writer import EventFileWriter
    except ImportError:
        raise InvalidInput("--tensorboard needs its package: pip install tensorboard") from None
    writer = EventFileWriter(str(folder), flush_secs=5)
    # A resumed run sends every round again. This makes TensorBoard forget the earlier copies.
    writer.add_event(Event(step=0, session_log=SessionLog(status=SessionLog.START)))

    def write(update: Update) -> None:
        for entry in update.committed:
            figures = entry.figures.model_dump(include=FIGURES) if entry.figures else {}
            scalars = {
                "round/seconds": entry.seconds,
                "round/test_accuracy": entry.test_accuracy,
                **{f"{entry.measured_on}/{name}": value for name, value in figures.items()},
                "round/refused_uploads": len(entry.refused),
                **{f"weight/{site}": weight for site, weight in entry.weights.items()},
                **{f"weight/{site}": 0.0 for site in entry.refused},
            }
            values = [
                Summary.Value(tag=tag, simple_value=value)
                for tag, value in scalars.items()
                if value is not None
            ]
            summary = Summary(value=values)
            writer.add_event(Event(wall_time=time.time(), step=entry.round, summary=summary))

    try:
        yield write
    finally:
        writer.close()
