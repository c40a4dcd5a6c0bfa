"""`predictor keyboard`: run one server for each user, and open its page in their browser.

A file lock shows whether the user's server is running. Probing a port would be unsafe: another account's
program could respond, and would then receive everything that the user types.
"""

import socket
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from predictor.cache import acquire_lock
from predictor.directories import get_cache_directory
from predictor.errors import InputError
from predictor.serve.listener import LOOPBACK_HOST, get_listener_url, open_listener

# The browser stores the page's settings by port, so the same few ports are always tried, in the same order.
PORT_ATTEMPT_COUNT = 10


@contextmanager
def claim_keyboard_server(first_port: int) -> Iterator[tuple[str, socket.socket | None]]:
    """Yield (url, listener) for this user's keyboard server.

    If another process is already serving, `listener` is None. Otherwise it is bound to the first free port
    from `first_port`, and this process holds the server's lock until the block ends.
    """
    url_path = get_cache_directory() / "keyboard" / "address"
    with ExitStack() as stack:
        with acquire_lock(url_path):  # so that no process reads the previous URL once running.lock is held
            listener = None
            with suppress(Timeout):
                stack.enter_context(FileLock(url_path.with_name("running.lock"), timeout=0))
                listener = stack.enter_context(_listen_on_free_port(first_port))
                url_path.write_text(get_listener_url(listener), encoding="ascii")
            url = url_path.read_text(encoding="ascii")
        yield url, listener


def open_browser(url: str) -> threading.Thread:
    """Open `url` in the default browser from a new thread, and return the thread.

    With some browsers the call blocks until the browser is closed.
    """
    thread = threading.Thread(target=webbrowser.open, args=(url,), daemon=True)
    thread.start()
    return thread


def _listen_on_free_port(first_port: int) -> socket.socket:
    """Return a loopback listener on the first free one of `PORT_ATTEMPT_COUNT` ports from `first_port`."""
    *earlier_ports, last_port = range(first_port, min(first_port + PORT_ATTEMPT_COUNT, 1 << 16))
    for port in earlier_ports:
        with suppress(InputError):
            return open_listener(LOOPBACK_HOST, port)
    return open_listener(LOOPBACK_HOST, last_port)
