"""Standard input and output as the exclusive channel of a protocol."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from predictor.errors import is_closed_pipe


@contextmanager
def reserve_standard_streams() -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """Yield standard input and standard output as binary streams that only the caller uses.

    Anything else that the process prints from now on, even from native code, goes to standard error. Ctrl-C
    or a broken pipe ends the block without an error.
    """
    try:
        with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as output_stream:
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            yield sys.stdin.buffer, output_stream
    except KeyboardInterrupt:
        pass
    except OSError as error:
        if not is_closed_pipe(error):
            raise
