"""The device that the user asked for. It lies in the environment, so child processes inherit it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from fedcore.errors import InvalidInput

DEVICE_VARIABLE = "FEDMERIT_DEVICE"


def chosen_device() -> str:
    return _checked(os.environ.get(DEVICE_VARIABLE) or "auto")


@contextmanager
def computing_on(device: str | None) -> Iterator[None]:
    """For the whole process, meanwhile. With None, the choice stays as it is."""
    earlier = os.environ.get(DEVICE_VARIABLE)
    os.environ[DEVICE_VARIABLE] = chosen_device() if device is None else _checked(str(device))
    try:
        yield
    finally:
        if earlier is None:
            os.environ.pop(DEVICE_VARIABLE, None)
        else:
            os.environ[DEVICE_VARIABLE] = earlier


def _checked(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", device):
        raise InvalidInput(f"The device is {device!r}, but it should be auto, cpu, cuda or cuda:N.")
    return device
