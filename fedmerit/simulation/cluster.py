"""The workers of a Dask cluster, which need none of this machine's files."""

import hashlib
import io
import pickle
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker
from distributed.client import ClosedClientError
from distributed.comm.addressing import resolve_address
from distributed.exceptions import WorkerStartTimeoutError

from fedcore.errors import Incompatible, InvalidInput, Unreachable
from fedcore.system.workers import SharedValue
from fedmerit.simulation.errands import Errand, get_ready
from fedmerit.simulation.pool import ROLL_CALL_SECONDS

CONNECT_SECONDS = 10.0
WORKER_WAIT_SECONDS = 30.0


class ClusterCrew:
    losses: tuple[type[BaseException], ...] = (KilledWorker, CancelledError, ClosedClientError)

    def __init__(self, address: str, code: Path | None) -> None:
        self._address, self._code = address, code
        self._workers: dict[str, Executor] = {}
        self._next_roll_call = 0.0
        self._client = _connect(address)
        # Data is in a job only until its worker has it, which is what the warning asks for.
        warnings.filterwarnings("ignore", "Sending large graph", UserWarning)
        try:
            with self._answering():
                _check("The scheduler", self._client.run_on_scheduler(_installed_version))
            self.workers()
        except BaseException:
            self._client.close()
            raise

    def workers(self, *, afresh: bool = False) -> Mapping[str, Executor]:
        if afresh or time.monotonic() >= self._next_roll_call:
            with self._answering():
                self._roll_call()
            self._next_roll_call = time.monotonic() + ROLL_CALL_SECONDS
        return self._workers

    def most_at_once(self, threads: int) -> int:
        return sys.maxsize

    def pack(self, errand: Errand) -> bytes:
        """Values are loaded here, where the files are."""
        loaded = [replace(each, load=SharedValue.of(each.load()).load) for each in errand.values]
        _Packer(packed := io.BytesIO(), self._code).dump(errand._replace(values=loaded))
        return packed.getvalue()

    def close(self, *, interrupt: bool) -> None:
        """The scheduler drops a closed client's jobs."""
        self._client.close()

    def _roll_call(self) -> None:
        present: dict[str, Executor] = {}
        while not present:
            if not (names := self._client.nthreads()):
                self._client.wait_for_workers(1, WORKER_WAIT_SECONDS)
            present = {name: self._workers[name] for name in names if name in self._workers}
            present |= self._enlist([name for name in names if name not in present])
        self._workers = present

    def _enlist(self, names: list[str]) -> dict[str, Executor]:
        if not names:
            return {}
        enlisted = {}
        versions = self._client.run(_installed_version, workers=names, on_error="ignore")
        for name, version in versions.items():  # any that died meanwhile is left out
            _check(f"The worker {name}", version)
            enlisted[name] = self._client.get_executor(workers=[name], pure=False)
            enlisted[name].submit(get_ready)
        return enlisted

    @contextmanager
    def _answering(self) -> Iterator[None]:
        try:
            yield
        except WorkerStartTimeoutError:
            raise Unreachable(
                f"The Dask scheduler at {self._address} has had no workers for "
                f"{WORKER_WAIT_SECONDS:g} seconds. Start some with `dask worker {self._address}`, "
                "and run the same command again."
            ) from None
        except (OSError, ClosedClientError, CancelledError) as error:
            raise Unreachable(
                f"The Dask scheduler at {self._address} no longer answers. "
                "Run the same command again to resume."
            ) from error


class _Packer(pickle.Pickler):
    """A custom model's code travels with any value that names its file."""

    def __init__(self, file: io.BytesIO, code: Path | None) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._code = code

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Path) and value == self._code:
            return _unpack_code, (value.name, value.read_bytes())
        return NotImplemented


def _unpack_code(name: str, content: bytes) -> Path:
    path = Path(_code_folder(hashlib.sha256(content).digest()).name, name)
    path.write_bytes(content)
    return path


@cache
def _code_folder(digest: bytes) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="fedmerit-")


def _connect(address: str) -> Client:
    try:
        resolve_address(address)  # a client that fails on its address cannot be closed
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise Unreachable(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, "
            "or check the address that it printed."
        ) from error
    except (ValueError, TypeError) as error:
        raise InvalidInput(
            f"{address!r} cannot be used as a scheduler's address, "
            f"which looks like tcp://HOST:8786 ({error})."
        ) from error


def _version_probe() -> Any:
    # An inner function is sent whole, so it also runs where this module cannot be imported.
    def installed_version() -> str:
        from importlib import import_module, metadata

        try:
            import_module("fedmerit.simulation.errands")
            return metadata.version("fedmerit")
        except ImportError:
            return ""

    return installed_version


_installed_version = _version_probe()


def _check(process: str, version: str) -> None:
    if version != (ours := metadata.version("fedmerit")):
        found = f"has fedmerit {version}" if version else "cannot import fedmerit"
        raise Incompatible(
            f"{process} {found}. Install fedmerit[dask] {ours} in the environment that it "
            "runs in, and start it again."
        )
