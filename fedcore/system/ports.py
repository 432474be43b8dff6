"""Ports for servers that start a little later, in other processes."""

import socket


def listen_on(host: str, port: int) -> socket.socket:
    return socket.create_server(
        (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
    )


def reserve_port(listener: socket.socket) -> int:
    """Leave a closed connection lingering on the listener's port, and return the port.

    For the next minute the system hands it to nobody who asks for just any port, but a server that
    names it can listen there once `listener` is closed.
    """
    host, port = listener.getsockname()[:2]
    with socket.create_connection((host, port)):
        listener.accept()[0].close()
    return int(port)
