"""Cache arrays that are slow to build in memory-mapped files under the cache directory.

A cache file contains, in order: the aligned arrays, a JSON index of them, the index's length, and a checksum
of all the preceding bytes.
"""

import json
import mmap
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from predictor.directories import get_cache_directory, write_atomically
from predictor.errors import PredictorError

type Arrays = dict[str, np.ndarray]

FORMAT_VERSION = 1
ALIGNMENT_BYTES = 64  # the size of a cache line, and of the widest SIMD vector
CHECKSUM_BYTES = 8
INDEX_LENGTH_STRUCT = struct.Struct("<Q")


def load_or_build_arrays(
    name: str, cache_key: str, build: Callable[[], Iterable[tuple[str, np.ndarray]]]
) -> Arrays:
    """Return the read-only arrays of the cache entry `name`, building them on a cache miss.

    Args:
        name: The entry's directory name. An entry stores the arrays of one `cache_key` at a time.
        cache_key: A string that changes whenever the arrays must be rebuilt.
        build: Returns (key, array) pairs. Called only if the file for `cache_key` is missing or corrupt.

    Raises:
        PredictorError: The cache directory cannot be written.
    """
    # Each cache key has its own file, because Windows cannot replace a file that another process has mapped.
    directory = get_cache_directory() / "arrays" / name
    path = directory / f"{hash_text(f'{FORMAT_VERSION} {cache_key}')}.bin"
    with suppress(OSError, ValueError):
        return _map_arrays(path)
    with acquire_lock(directory):
        with suppress(OSError, ValueError):
            return _map_arrays(path)  # the previous holder of the lock built it
        directory.mkdir(exist_ok=True)
        with write_atomically(path) as temporary_path:
            _write_arrays(temporary_path, build())
        remove_sibling_files(path)
        return _map_arrays(path)


def fingerprint_files(*paths: Path) -> str:
    """Return a cache key that changes when any file in `paths` is created, modified, moved or deleted."""
    parts: list[object] = []
    for path in paths:
        parts.append(str(path.resolve()))
        with suppress(OSError):
            status = path.stat()
            parts += [status.st_size, status.st_mtime_ns]
    return json.dumps(parts)


def hash_text(text: str) -> str:
    """Return a non-cryptographic hash of `text` as 16 hexadecimal digits, for use in a file name."""
    return xxhash.xxh3_64_hexdigest(text.encode(errors="surrogatepass"))


@contextmanager
def acquire_lock(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on `path`, across threads and processes, for the duration of the block.

    Raises:
        PredictorError: Acquiring the lock, or the block itself, raised `OSError`.
    """
    import filelock

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{path}.lock"):
            yield
    except OSError as error:
        raise PredictorError(
            f"cannot write {path}: {error.strerror or error}; set PREDICTOR_HOME to use another directory"
        ) from None


def remove_sibling_files(path: Path) -> None:
    """Delete every other file in the directory of `path`, skipping any that is open on Windows.

    This includes the temporary files of `write_atomically`, so the caller must hold the directory's lock.
    """
    for stale_path in set(path.parent.iterdir()) - {path}:
        with suppress(OSError):
            stale_path.unlink()


def _write_arrays(path: Path, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    checksum = xxhash.xxh3_64()
    index = {}
    with path.open("wb") as file:

        def write_and_hash(data: Any) -> None:
            checksum.update(data)
            file.write(data)

        for key, array in arrays:
            write_and_hash(bytes(-file.tell() % ALIGNMENT_BYTES))
            index[key] = (array.shape, array.dtype.str, file.tell())
            write_and_hash(array.ravel().view(np.uint8))
        index_json = json.dumps(index).encode()
        write_and_hash(index_json + INDEX_LENGTH_STRUCT.pack(len(index_json)))
        file.write(checksum.digest())


def _map_arrays(path: Path) -> Arrays:
    """Memory-map the cache file at `path`, verify its checksum, and return its arrays.

    Raises:
        OSError: The file is missing or unreadable.
        ValueError: The file is corrupt.
    """
    with path.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    body, checksum = data[:-CHECKSUM_BYTES], data[-CHECKSUM_BYTES:]
    index_end = len(body) - INDEX_LENGTH_STRUCT.size
    if index_end < 0 or xxhash.xxh3_64_digest(body) != checksum:
        raise ValueError(f"{path} is truncated or corrupt")
    (index_length,) = INDEX_LENGTH_STRUCT.unpack(body[index_end:])
    index = json.loads(bytes(body[index_end - index_length : index_end]))
    return {key: np.ndarray(shape, dtype, data, offset) for key, (shape, dtype, offset) in index.items()}
