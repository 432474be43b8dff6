"""Ctrl-C ends a command without a traceback, whenever it comes."""

import signal
import sys
from types import FrameType, TracebackType

_received: list[int] = []


def end_quietly_if_interrupted() -> None:
    sys.excepthook, sys.unraisablehook = _report, _report_unraisable


def catch_interrupts() -> None:
    # A script's background job starts with SIGINT ignored, and could then not be stopped with it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, _interrupt)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        signal.signal(signal.SIGHUP, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """End as Ctrl-C does, tidying up on the way out."""
    _received.append(number)
    raise KeyboardInterrupt


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """A library that is interrupted while it loads may raise any error of its own."""
    if _received or isinstance(error, KeyboardInterrupt):
        _end()
    sys.__excepthook__(kind, error, trace)


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python would drop an interrupt that lands in a finaliser, and carry on."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        _end()
    sys.__unraisablehook__(unraisable)


def _end() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)
