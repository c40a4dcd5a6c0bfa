"""The exceptions that the package raises. Their messages never contain typed text."""

import errno
import sys


class PredictorError(Exception):
    """The base class of the package's errors.

    Args:
        message: A human-readable description. Its wording may change in any release.
        code: A stable, machine-readable identifier of the cause. It defaults to the class's `code`.
    """

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class InputError(PredictorError, ValueError):
    """An argument, a request or a user's file is invalid."""

    code = "invalid_input"


class ModelError(PredictorError):
    """A model cannot be found, downloaded, read or run correctly."""

    code = "model_error"


class EngineError(PredictorError):
    """An operation is invalid in the engine's current state, such as the use of a released branch."""

    code = "engine_error"


class PoolFullError(EngineError):
    """A context's KV cache has too few free cells for an operation. Every branch remains usable."""

    code = "pool_full"


class ProfileError(PredictorError):
    """A profile cannot be read or written. The profile is unchanged."""

    code = "profile_error"


def is_closed_pipe(error: Exception) -> bool:
    """Return whether `error` comes from writing to a closed pipe, which Windows reports as EINVAL."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None
    return isinstance(error, BrokenPipeError)
