"""Locate the cache and profile directories, which `PREDICTOR_HOME` overrides, and write files atomically."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def get_cache_directory() -> Path:
    """Return the directory for models and other files that can be downloaded or built again."""
    home = os.environ.get("PREDICTOR_HOME")
    return Path(home, "cache") if home else platformdirs.user_cache_path("predictor", appauthor=False)


def get_profile_directory() -> Path:
    """Return the directory of the default profile, which stores the user's words and settings."""
    home = os.environ.get("PREDICTOR_HOME")
    return (Path(home) if home else platformdirs.user_data_path("predictor", appauthor=False)) / "profile"


@contextmanager
def write_atomically(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yield an empty temporary file beside `path`, which replaces `path` if the block raises no error.

    The temporary file has a fixed name, so one that a killed process left behind is overwritten by the next
    write. Callers that may write `path` concurrently must hold a lock.

    Args:
        path: The file to create or replace. Its directory must exist.
        mode: The permissions of the new file, before the umask.
    """
    temporary_path = path.with_name(f".{path.name}.partial")
    temporary_path.unlink(missing_ok=True)
    temporary_path.touch(mode, exist_ok=False)
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
