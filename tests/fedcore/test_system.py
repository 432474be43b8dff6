"""Ports, locks, files and limits."""

import os
import socket
import subprocess
import sys

import pytest

from fedcore.errors import InvalidInput
from fedcore.system import cpu
from fedcore.system.locks import exclusive, holder_of
from fedcore.system.ports import listen_on, reserve_port


def test_a_reserved_port_is_kept_for_the_server_that_names_it():
    with listen_on("127.0.0.1", 0) as listener:
        port = reserve_port(listener)
    with socket.socket() as other, pytest.raises(OSError):
        other.bind(("127.0.0.1", port))
    listen_on("127.0.0.1", port).close()


def test_a_lock_has_one_holder_until_it_is_given_up(tmp_path):
    lock = tmp_path / "lock"
    with exclusive(lock, "taken"):
        with pytest.raises(InvalidInput, match="taken"), exclusive(lock, "taken"):
            pass
        assert holder_of(lock) == os.getpid()
    assert holder_of(lock) is None


@pytest.mark.parametrize(("given", "threads"), [({}, "3"), ({"OMP_NUM_THREADS": "8"}, "8")])
def test_threads_keep_to_a_quota_unless_the_user_has_set_them(monkeypatch, given, threads):
    monkeypatch.setattr(os, "environ", dict(given))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda cores: 3)
    cpu.keep_to_usable_cores()
    assert os.environ["OMP_NUM_THREADS"] == threads and cpu.threads_each(2) == 1


def test_a_command_raises_its_limit_on_open_files():
    script = """
import resource, typer
from fedmerit.cli.entry import enter
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 256))
app = typer.Typer()
app.command()(lambda: print(*resource.getrlimit(resource.RLIMIT_NOFILE)))
enter(app)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "256 256\n"
