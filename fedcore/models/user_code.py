"""Runs a Python file that the local user named, and words its failures."""

import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

import torch

from fedcore.errors import Diverged, InvalidInput
from fedcore.text import printable

MODULE_PREFIX = "fedmerit_model_"


def load_code(path: Path, subject: str = "model") -> ModuleType:
    if not path.is_file():
        raise InvalidInput(f"There is no {subject} code at {path}.")
    return _executed(path.resolve(), path.read_bytes(), subject)


@cache
def _executed(path: Path, source: bytes, subject: str) -> ModuleType:
    """Once for each content, so a notebook or a warm worker sees the user's edits."""
    module = ModuleType(MODULE_PREFIX + hashlib.sha256(source).hexdigest()[:16])
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # What the file draws or seeds must not make the first model differ from later ones.
    with blaming(path, "could not be loaded", subject), torch.random.fork_rng(devices=[]):
        exec(compile(source, path, "exec"), vars(module))
    return module


@contextmanager
def blaming(path: Path, failure: str, subject: str = "model") -> Iterator[None]:
    """Whatever goes wrong here is the fault of the code in `path`."""
    try:
        yield
    except (InvalidInput, Diverged):
        raise
    except (Exception, SystemExit) as error:
        raise InvalidInput(
            f"{_place(error) or path}: the {subject} {failure}. {one_line(error)}"
        ) from error


@contextmanager
def user_errors() -> Iterator[None]:
    """An error that came through a user's code gets a message. Any other is our bug."""
    try:
        yield
    except Exception as error:
        if place := _place(error):
            raise InvalidInput(f"{place}: the model failed. {one_line(error)}") from error
        raise


def one_line(error: BaseException) -> str:
    """A launcher passes on only the last line that a failed process wrote."""
    return printable(" ".join(f"{type(error).__name__}: {error}".split())[:400])


def _place(error: BaseException) -> str:
    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(MODULE_PREFIX)
    ]
    return places[-1] if places else ""
