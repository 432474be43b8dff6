"""Peak resident memory of groups of processes."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

SAMPLE_SECONDS = 0.05
SAMPLES_FOR_A_LISTING = 20

Members = Callable[[], list[psutil.Process]]


class PeakMemory:
    """The highest sampled sum, or the kernel's own peak for one member if that is higher.

    Adding the members' peaks would overstate a server that has several processes.
    """

    def __init__(self, enabled: bool, **groups: Members) -> None:
        self._groups = groups if enabled else {}
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self.peaks = dict.fromkeys(self._groups, 0)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()

    def _watch(self) -> None:
        while self._groups:
            listed = {name: members() for name, members in self._groups.items()}
            for _ in range(SAMPLES_FOR_A_LISTING):
                is_last = self._over.wait(SAMPLE_SECONDS)
                for name, processes in listed.items():
                    now = sum(_bytes(process, "VmRSS") for process in processes)
                    highest = (_bytes(process, "VmHWM") for process in processes)
                    self.peaks[name] = max(self.peaks[name], now, *highest)
                if is_last:
                    return


def _bytes(process: psutil.Process, field: str) -> int:
    with suppress(FileNotFoundError, ProcessLookupError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        if found := re.search(rf"{field}:\s*(\d+) kB", status):
            return 1024 * int(found[1])
    return 0
