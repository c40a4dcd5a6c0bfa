"""Transactions on a profile's SQLite file, which is created, validated and upgraded on demand.

Each transaction opens the file by its path and closes it again, so it uses the current file even after a
restore from a backup, or in a forked child. The database uses a rollback journal, not a write-ahead log
(WAL): the main file then holds every committed change, and it can be on a network file system.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path, PurePath
from urllib.parse import quote

from predictor.directories import write_atomically
from predictor.errors import ProfileError
from predictor.profile.migration import upgrade_database
from predictor.profile.schema import APPLICATION_ID, MIN_SQLITE_VERSION, SCHEMA_VERSION, create_schema

DATABASE_FILE_NAME = "profile.sqlite"
LOCK_TIMEOUT_SECONDS = 60.0  # to wait for another writer; longer than a large import takes
RETRY_INTERVAL_SECONDS = 0.05  # between attempts at a lock for which SQLite's busy timeout does not wait

_CANCELLATION_SUFFIX = ".cancel.lock"
_SIDE_FILE_SUFFIXES = ("-journal", "-wal", "-shm")  # version 1 used a WAL
# SQLite errors that come from the environment, and so do not imply that the file is corrupt.
_IO_ERROR_NAMES = tuple(
    f"SQLITE_{name}" for name in ("CANTOPEN", "FULL", "IOERR", "PERM", "READONLY", "NOMEM")
)
# Error code -> message template. Carers read these messages, so they avoid technical terms.
_ERROR_MESSAGES = {
    "profile_busy": "another program is using {profile}; try again",
    "profile_replaced": "{profile} was just deleted or replaced; try again",
    "profile_corrupt": "{profile} is damaged and was left untouched; run `predictor profile repair`",
    "profile_too_new": "{profile} is from a newer version of predictor; upgrade to use it",
    "profile_read_only": "{profile} is read-only, so nothing can be stored",
    "profile_io_error": "cannot use {profile}: {detail}",
    "profile_closed": "the profile is closed",
    "sqlite_too_old": "a profile needs SQLite {detail}",
}

type FileSignature = tuple[int, int, int]  # inode, size in bytes, modification time in nanoseconds


class StorageError(ProfileError):
    """A failure of the profile's database. `description` is its message without the file's path."""

    def __init__(self, message: str, *, code: str | None = None, description: str = "") -> None:
        super().__init__(message, code=code)
        self.description = description

    @property
    def is_transient(self) -> bool:
        """True if another program caused the error, so that a retry may succeed."""
        return self.code in ("profile_busy", "profile_replaced")


class Database:
    """A profile's database, which threads and processes may share. Its failures raise `StorageError`.

    An in-memory database is used if `path` is None, and as an empty fallback while the file does not exist.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._memory_connection = connect_database(":memory:")
        create_schema(self._memory_connection)
        self._memory_lock = threading.RLock()
        self._file_lock = threading.RLock()  # held while the file is validated or written
        self._is_closed = False
        self._cancellation_requests: list[None] = []  # a list, since append and pop are atomic
        # The result of the last validation, which holds for as long as the file keeps this signature.
        self._validated_signature: FileSignature | None = None
        self._error_code: str | None = None
        self._upgraded_copy: sqlite3.Connection | None = None  # in memory, if the file could not be upgraded

    @contextmanager
    def read_transaction(self, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a read transaction. Only a commit blocks it, for up to `timeout_seconds`."""
        with self._translate_errors(), self._open_connection(timeout_seconds) as connection, connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def write_transaction(self, *, erase: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a write transaction, which is atomic, and durable once the block ends.

        Pass `erase=True` for a deletion: the file is then vacuumed, and is not created if it is missing. If
        the disk has no space for that, the deletion still succeeds, and each later write tries the vacuum.
        """
        with self._file_lock, self._translate_errors():
            if self._path and not self._is_closed:
                self._prepare_for_write(self._path, erase)
            with self._open_connection(LOCK_TIMEOUT_SECONDS) as connection:
                is_file_missing = connection is self._memory_connection and not erase
                if self._path and (is_file_missing or connection is self._upgraded_copy):
                    raise build_storage_error("profile_replaced", self._path)
                # EXTRA syncs the directory too. On macOS, only a full sync flushes the drive's cache.
                # Without cache spilling, readers are locked out only during the commit.
                connection.executescript(
                    "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA cache_spill = OFF;"
                )
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
                    if erase:
                        connection.execute("UPDATE state SET needs_vacuum = true")
                _vacuum_if_needed(connection, erase)
            self._validated_signature = _get_signature(self._path)

    @contextmanager
    def request_cancellation(self) -> Iterator[None]:
        """Make `is_cancellation_requested` true during the block, in every thread and process.

        A writer that is waiting for the database uses this to ask a long transaction to roll back.
        """
        from filelock import FileLock

        with ExitStack() as stack:
            self._cancellation_requests.append(None)
            stack.callback(self._cancellation_requests.pop)
            if self._path and self._path.exists():
                with suppress(OSError):  # the write that follows reports a read-only directory
                    lock_path = self._path.with_suffix(_CANCELLATION_SUFFIX)
                    stack.enter_context(FileLock(lock_path, timeout=LOCK_TIMEOUT_SECONDS, mode=0o600))
            yield

    def is_cancellation_requested(self) -> bool:
        """Return whether any thread or process is inside `request_cancellation`."""
        from filelock import FileLock, Timeout

        if self._path and (lock_path := self._path.with_suffix(_CANCELLATION_SUFFIX)).exists():
            try:
                with FileLock(lock_path, timeout=0, mode=0o600):
                    pass
            except Timeout:
                return True
        return bool(self._cancellation_requests)

    def check_writable(self) -> None:
        """Raise `StorageError` if the permissions of the file or its directory would prevent a write."""
        if not self._path:
            return
        with self._translate_errors():
            existing_paths = [path for path in (self._path, *self._path.parents) if path.exists()]
        # An existing file needs a writable directory too, for its journal.
        required_paths = existing_paths[: 2 if existing_paths[:1] == [self._path] else 1]
        if not all(os.access(path, os.W_OK) for path in required_paths):
            raise build_storage_error("profile_read_only", self._path)

    def close(self) -> None:
        with self._file_lock, self._memory_lock:
            self._is_closed = True
            self._memory_connection.close()

    @contextmanager
    def _open_connection(self, timeout_seconds: float) -> Iterator[sqlite3.Connection]:
        """Yield a connection to the validated file, or to the in-memory database that replaces it."""
        if self._is_closed:
            raise build_storage_error("profile_closed")
        fallback = self._memory_connection
        if self._path and (signature := _get_signature(self._path)):
            if signature != self._validated_signature:
                with self._try_file_lock() as is_acquired:  # a thread that holds it validates the file
                    if is_acquired:
                        self._validate_file(self._path, timeout_seconds)
            if error_code := self._error_code:
                raise build_storage_error(error_code, self._path)
            if not (upgraded_copy := self._upgraded_copy):
                with closing(
                    connect_database(build_uri(self._path, "mode=rw"), timeout_seconds)
                ) as connection:
                    yield connection
                return
            fallback = upgraded_copy
        if not self._memory_lock.acquire(timeout=timeout_seconds):
            raise build_storage_error("profile_busy", self._path)
        try:
            yield fallback
        finally:
            self._memory_lock.release()

    def _prepare_for_write(self, path: Path, erase: bool) -> None:
        """Create, validate and upgrade the file at `path`, as needed.

        With `erase`, a missing file is created only if side files remain, because creation deletes them.
        """
        if not path.exists() and (not erase or find_side_files(path)):
            _create_file(path)
        if path.exists():
            if _get_signature(path) != self._validated_signature:
                self._validate_file(path, LOCK_TIMEOUT_SECONDS)
            self.check_writable()
            if self._upgraded_copy:
                _upgrade_file(path, LOCK_TIMEOUT_SECONDS)
                self._upgraded_copy = None

    def _validate_file(self, path: Path, timeout_seconds: float) -> None:
        """Check the version and integrity of the file at `path`, and cache the result under its signature.

        A file of an earlier version is upgraded in place or, if that fails, in an in-memory copy.
        """
        signature, error_code, copy = _get_signature(path), None, None
        check_sqlite_version()
        # Closing a writable connection would checkpoint a WAL into the file, even into a corrupt one.
        options = "mode=ro" if Path(f"{path}-wal").exists() else "mode=rw"
        # A file of version 1 with no WAL is complete, and SQLite must be told so if it cannot create one.
        if not (find_side_files(path) or os.access(path.parent, os.W_OK)):
            options = "immutable=1"
        with closing(connect_database(build_uri(path, options), timeout_seconds)) as connection:
            header_query = "SELECT * FROM pragma_application_id, pragma_user_version"
            application_id, version = connection.execute(header_query).fetchone()
            is_profile = application_id == APPLICATION_ID
            if is_profile and version > SCHEMA_VERSION:
                error_code = "profile_too_new"
            elif not is_profile or connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                error_code = "profile_corrupt"
            elif version < SCHEMA_VERSION:
                connection.backup(copy := connect_database(":memory:"))
        if copy:
            try:
                _upgrade_file(path, timeout_seconds=0)
            except sqlite3.OperationalError, OSError:  # the file is read-only or locked, or the disk is full
                upgrade_database(copy)
            else:
                signature, copy = _get_signature(path), None
        self._error_code, self._upgraded_copy, self._validated_signature = error_code, copy, signature

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert SQLite and operating system errors in the block to `StorageError`.

        SQLite's message is passed on only for I/O errors, because the others can quote stored text.
        """
        signature = None
        try:
            signature = _get_signature(self._path)
            yield
        except OSError as error:
            detail = error.strerror or type(error).__name__  # str(error) can contain a path
            raise build_storage_error("profile_io_error", self._path, detail) from None
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if _is_busy_error(error):
                raise build_storage_error("profile_busy", self._path) from None
            if getattr(error, "sqlite_errorname", "").startswith(_IO_ERROR_NAMES):
                raise build_storage_error("profile_io_error", self._path, str(error)) from None
            check_sqlite_version()
            # If another thread holds the lock, the file may be in mid-upgrade, so the error is not cached.
            with self._try_file_lock() as is_acquired:
                if is_acquired and signature == _get_signature(self._path):
                    self._error_code, self._validated_signature = "profile_corrupt", signature
            raise build_storage_error("profile_corrupt", self._path) from None

    @contextmanager
    def _try_file_lock(self) -> Iterator[bool]:
        """Try to acquire the file lock without blocking, and yield whether it was acquired."""
        is_acquired = self._file_lock.acquire(blocking=False)
        try:
            yield is_acquired
        finally:
            if is_acquired:
                self._file_lock.release()


def build_uri(path: PurePath, options: str) -> str:
    """Return the SQLite URI of `path`, with `options` as its query string.

    SQLite rejects a URI with an authority, so the server name of a UNC path stays in the path component.
    """
    location = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file:///{location.removeprefix('/')}?{options}"


def connect_database(uri: str, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> sqlite3.Connection:
    """Open an autocommit connection to `uri` that overwrites deleted rows and writes no temporary files."""
    connection = sqlite3.connect(
        uri, uri=True, timeout=timeout_seconds, isolation_level=None, check_same_thread=False
    )
    connection.executescript("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;")
    return connection


def _vacuum_if_needed(connection: sqlite3.Connection, has_erased: bool) -> None:
    """Rewrite the database after this or an earlier deletion, unless it is locked or the disk is full.

    secure_delete has overwritten the deleted rows, but a page that was once split may hold a stale copy.
    """
    with suppress(sqlite3.OperationalError):
        if has_erased or connection.execute("SELECT needs_vacuum FROM state").fetchall() == [(1,)]:
            connection.execute("VACUUM")
            connection.execute("UPDATE state SET needs_vacuum = false")


def _get_signature(path: Path | None) -> FileSignature | None:
    """Return the signature that detects a change to the file at `path`, or None if there is no file."""
    with suppress(FileNotFoundError):
        if path:
            status = path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def find_side_files(path: Path) -> list[Path]:
    """Return the journal, WAL and shared-memory files that exist for the database at `path`."""
    return [side_file for suffix in _SIDE_FILE_SUFFIXES if (side_file := Path(f"{path}{suffix}")).exists()]


def _create_file(path: Path) -> None:
    """Create an empty profile at `path` that only its owner can read, unless another process does first."""
    from filelock import FileLock

    check_sqlite_version()
    directory = path.parent
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(directory.iterdir()):  # a directory with other files in it keeps its permissions
        directory.chmod(0o700)
    with FileLock(path.with_suffix(".lock"), timeout=LOCK_TIMEOUT_SECONDS, mode=0o600):
        if path.exists():
            return
        with write_atomically(path, mode=0o600) as temporary_path:  # SQLite gives side files the same mode
            for stale_file in (*find_side_files(temporary_path), *find_side_files(path)):
                stale_file.unlink(missing_ok=True)  # SQLite would replay it into the new database
            with closing(connect_database(build_uri(temporary_path, "mode=rw"))) as connection, connection:
                connection.execute("BEGIN")
                create_schema(connection)


def _upgrade_file(path: Path, timeout_seconds: float) -> None:
    """Upgrade the older file at `path` in place, retrying for `timeout_seconds` while it is locked.

    Leaving version 1's WAL mode requires exclusive access, so no program of that version is still writing.
    """
    if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        raise PermissionError
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            with closing(connect_database(build_uri(path, "mode=rw"), RETRY_INTERVAL_SECONDS)) as connection:
                connection.executescript("PRAGMA fullfsync = ON; PRAGMA journal_mode = DELETE;")
                return upgrade_database(connection)
        except sqlite3.OperationalError as error:
            if not _is_busy_error(error) or time.monotonic() > deadline:
                raise
            time.sleep(RETRY_INTERVAL_SECONDS)


def _is_busy_error(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))


def check_sqlite_version() -> None:
    """Raise `StorageError` if this Python's SQLite is older than `MIN_SQLITE_VERSION`."""
    if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        required_version = ".".join(map(str, MIN_SQLITE_VERSION))
        detail = f"{required_version}, and this Python has {sqlite3.sqlite_version}"
        raise build_storage_error("sqlite_too_old", detail=detail) from None


def build_storage_error(code: str, path: Path | None = None, detail: str = "") -> StorageError:
    """Return the `StorageError` for `code`. Its message names `path`, and its description does not."""
    template = _ERROR_MESSAGES[code]
    description = template.format(profile="the profile", detail=detail)
    message = template.format(profile=f"the profile {path}", detail=detail) if path else description
    return StorageError(message, code=code, description=description)
