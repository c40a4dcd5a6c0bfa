"""The optional request log, for support staff: each request's name, outcome and duration, and errors.

It contains only numbers and names that this package defines. Never pass it anything that a client sent.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from predictor.errors import InputError

MAX_LOG_BYTES = 4 << 20  # about 80,000 requests; one rotated file is retained
UNKNOWN_REQUEST_NAME = "unknown"  # for a request that matches no method or route

logger = logging.getLogger("predictor")


@dataclass
class LogEntry:
    """The fields of one request's log line, which its handler may change until the request ends."""

    name: str  # the method or route
    outcome: str = "ok"  # or an HTTP status, or the name of an exception class


def start_logging(path: Path) -> None:
    """Append log lines to the file `path` from now on. Raise `InputError` if it cannot be opened."""
    from importlib.metadata import version
    from logging.handlers import RotatingFileHandler

    try:
        handler = RotatingFileHandler(path, maxBytes=MAX_LOG_BYTES, backupCount=1, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write the log {path}: {error.strerror}") from None
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.addHandler(handler)
    if logging.lastResort:  # so that warnings still reach standard error
        logger.addHandler(logging.lastResort)
    logger.setLevel(logging.INFO)
    logger.info("predictor %s started", version("predictor"))


@contextmanager
def record_request(name: str = UNKNOWN_REQUEST_NAME) -> Iterator[LogEntry]:
    """Yield a log entry called `name`, and write it with the block's duration when the block ends.

    If the block raises an exception, the exception's class name becomes the outcome.
    """
    entry, start_time = LogEntry(name), time.perf_counter()
    try:
        yield entry
    except Exception as error:
        entry.outcome = type(error).__name__
        raise
    finally:
        logger.info("%s %s %.1f ms", entry.name, entry.outcome, 1000 * (time.perf_counter() - start_time))
