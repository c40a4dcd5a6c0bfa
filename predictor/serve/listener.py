"""The HTTP server's listening socket.

It is opened before the model loads, so an early client waits in the backlog and does not fail to connect.
This module is separate from `http` so that the socket can be opened before FastAPI's slow import.
"""

import socket

from predictor.errors import InputError

LOOPBACK_HOST = "127.0.0.1"


def open_listener(host: str, port: int) -> socket.socket:
    """Return a TCP socket that listens on `host` and `port`. Raise `InputError` if it cannot be bound."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Accepted connections inherit this option. Without it, Nagle's algorithm delays a response's body by
    # 40 ms, until its headers are acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
