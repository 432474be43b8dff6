"""Ports, locks, files and limits."""

import socket

import pytest

from fedcore.system.ports import listen_on, reserve_port


def test_a_reserved_port_is_kept_for_the_server_that_names_it():
    with listen_on("127.0.0.1", 0) as listener:
        port = reserve_port(listener)
    with socket.socket() as other, pytest.raises(OSError):
        other.bind(("127.0.0.1", port))
    listen_on("127.0.0.1", port).close()
