"""Replaces a corrupt profile with all that can be read of it, and keeps a backup of the original."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from predictor.directories import write_atomically
from predictor.errors import ProfileError
from predictor.profile.btree import read_trees
from predictor.profile.database import (
    DATABASE_FILE_NAME,
    LOCK_TIMEOUT_SECONDS,
    Database,
    build_storage_error,
    build_uri,
    check_sqlite_version,
    connect_database,
    find_side_files,
)
from predictor.profile.export import merge_export
from predictor.profile.migration import upgrade_export
from predictor.profile.recovery import (
    COLUMNS_BY_VERSION,
    RecoveredTables,
    build_recovered_export,
    recover_tables,
)
from predictor.profile.schema import APPLICATION_ID, CONTENT_TABLES, SCHEMA_VERSION

# These replace lost settings: the profile may be a child's, and its owner may have turned learning off.
SAFE_SETTINGS = {"filter": "child", "learning": "off"}
MAX_PLAUSIBLE_VERSION = 0xFFFF  # a larger version in the header is corruption, not a later release

# Fields of SQLite's file header.
_JOURNAL_MODE_SLICE, _USER_VERSION_SLICE, _APPLICATION_ID_SLICE = slice(18, 20), slice(60, 64), slice(68, 72)
_ROLLBACK_MODE, _WAL_MODE = b"\1\1", b"\2\2"

type FileContents = dict[str, bytes]  # suffix -> content. The suffix of the database itself is "".


@dataclass(frozen=True)
class RepairResult:
    """The outcome of a repair. It holds no stored text.

    Attributes:
        backup_path: The copy of the corrupt file.
        row_counts: The number of rows in each content table of the repaired profile.
        incomplete_tables: The tables that may have lost rows.
        reset_settings: The items of `SAFE_SETTINGS` that were applied.
    """

    backup_path: Path
    row_counts: dict[str, int]
    incomplete_tables: frozenset[str]
    reset_settings: dict[str, str]


def repair_profile(directory: Path) -> RepairResult | None:
    """Rebuild the profile in `directory` from its readable rows. Return None if it is not corrupt.

    Raises:
        ProfileError: The file is missing, is not a profile, is from a newer version, or cannot be replaced.
    """
    path = (directory.expanduser() / DATABASE_FILE_NAME).resolve()
    check_sqlite_version()
    try:
        if not path.exists():
            raise ProfileError(f"there is no profile at {path}", code="profile_missing")
        files = _read_files(path)
        image = _apply_side_files(path, files)
        tables = _recover_profile(path, image)
        if not tables.incomplete_tables and _is_accepted_by_sqlite(image, tables.version):
            return None
        with closing(Database(path)) as database:
            database.check_writable()
        reset_settings = _select_safe_settings(tables)
        repaired_image, row_counts = _build_image(tables, reset_settings)
        backup_path = _replace_file(path, files, image, repaired_image)
    except Timeout:
        raise build_storage_error("profile_busy", path) from None
    except OSError as error:
        raise build_storage_error("profile_io_error", path, error.strerror or type(error).__name__) from None
    return RepairResult(backup_path, row_counts, frozenset(tables.incomplete_tables), reset_settings)


def _read_files(path: Path) -> FileContents:
    """Return the contents of the database at `path`, and of its journal or WAL unless that is empty."""
    files = {"": path.read_bytes()}
    for side_path in find_side_files(path):
        if (suffix := side_path.name.removeprefix(path.name)) != "-shm" and (data := side_path.read_bytes()):
            files[suffix] = data
    return files


def _apply_side_files(path: Path, files: FileContents) -> bytes:
    """Return the database in `files` with its journal rolled back or its WAL checkpointed.

    SQLite does that on a temporary copy beside `path`, even if it then rejects the database.
    """
    if len(files) == 1:
        return files[""]
    with _lock_file(path), _reserve_temporary_path(path) as copy_path:
        for suffix, data in files.items():
            _write_private_file(Path(f"{copy_path}{suffix}"), data)
        try:
            with closing(connect_database(build_uri(copy_path, "mode=rw"))) as connection:
                connection.execute("PRAGMA user_version")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")):
                raise build_storage_error("profile_io_error", path, str(error)) from None
        return copy_path.read_bytes()


def _recover_profile(path: Path, image: bytes) -> RecoveredTables:
    """Return the tables in `image`, the content of `path`, unless it is not a profile of a known version."""
    has_application_id = int.from_bytes(image[_APPLICATION_ID_SLICE]) == APPLICATION_ID
    version = int.from_bytes(image[_USER_VERSION_SLICE])
    if has_application_id and SCHEMA_VERSION < version <= MAX_PLAUSIBLE_VERSION:
        raise build_storage_error("profile_too_new", path)
    trees = read_trees(image)
    tables = recover_tables(trees, version)
    if names := {tree.name for tree in trees if tree.name}:
        has_profile_content = len(names & tables.rows.keys()) > len(tables.rows) / 2
    else:
        has_profile_content = any(tables.rows.get(table) for table in ("spellings", "listed", "state"))
    if not (has_application_id or has_profile_content):
        raise ProfileError(
            f"{path} is not a profile, or none of it can be read, so it was left untouched;"
            " replace it with a backup, or move it elsewhere to start a new profile",
            code="profile_corrupt",
        )
    return tables


def _is_accepted_by_sqlite(image: bytes, version: int) -> bool:
    """Return whether `image` has the header and columns of `version`, and passes SQLite's integrity check."""
    if image[_JOURNAL_MODE_SLICE] not in (_ROLLBACK_MODE, _WAL_MODE):
        return False
    data = bytearray(image)
    data[_JOURNAL_MODE_SLICE] = _ROLLBACK_MODE  # an in-memory database cannot be in WAL mode
    with suppress(sqlite3.Error, UnicodeDecodeError), closing(connect_database(":memory:")) as connection:
        connection.deserialize(data)
        for table, columns in COLUMNS_BY_VERSION[version].items():
            column_list = ", ".join(column for column in columns.split() if column != "_")
            connection.execute(f"SELECT {column_list} FROM {table} LIMIT 0")
        pragmas = ("application_id", "user_version", "integrity_check(1)")
        values = [connection.execute(f"PRAGMA {pragma}").fetchone()[0] for pragma in pragmas]
        return values == [APPLICATION_ID, version, "ok"]
    return False


def _select_safe_settings(tables: RecoveredTables) -> dict[str, str]:
    """Return the items of `SAFE_SETTINGS` whose stored value may have been lost from `tables`."""
    if "settings" not in tables.incomplete_tables:
        return {}
    recovered_names = {row["name"] for row in tables.rows["settings"]}
    return {name: value for name, value in SAFE_SETTINGS.items() if name not in recovered_names}


def _build_image(tables: RecoveredTables, settings: dict[str, str]) -> tuple[bytes, dict[str, int]]:
    """Return a database file that holds `tables` and `settings`, and the row count of each content table."""
    countdown = next((row["guard"] for row in tables.rows.get("state", ())), 0)
    with closing(Database(None)) as database:
        with database.write_transaction() as connection:
            merge_export(connection, upgrade_export(build_recovered_export(tables)))
            connection.executemany("INSERT INTO settings VALUES (?, ?)", settings.items())
            connection.executemany(
                "REPLACE INTO message_ids VALUES (:serial, :digest)", tables.rows.get("message_ids", ())
            )
            connection.execute("UPDATE state SET stamp = random(), guard = ?", [max(0, countdown)])
        with database.read_transaction() as connection:
            return connection.serialize(), {
                table: connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
                for table in CONTENT_TABLES
            }


def _replace_file(path: Path, files: FileContents, image: bytes, repaired_image: bytes) -> Path:
    """Back up `files`, atomically replace `path` with `repaired_image`, and return the backup's path.

    `files` were read from `path`, and `image` is their database with its side files applied. After a failure
    at any step, `path` holds either that database or the repaired one.
    """
    with _lock_file(path), write_atomically(path, mode=0o600) as temporary_path, ExitStack() as rollback:
        temporary_path.write_bytes(repaired_image)
        backup_paths = (path.with_suffix(f".damaged-{number}{path.suffix}") for number in count(1))
        backup_path = next(p for p in backup_paths if not (os.path.lexists(p) or find_side_files(p)))
        for suffix, data in files.items():
            rollback.callback(Path(f"{backup_path}{suffix}").unlink, missing_ok=True)
            _write_private_file(Path(f"{backup_path}{suffix}"), data)
        _sync_directory(path.parent)
        if _read_files(path) != files:
            raise build_storage_error("profile_busy", path)
        if len(files) > 1:
            # SQLite would apply a side file to the repaired database. This makes it safe to delete first.
            with _reserve_temporary_path(path) as copy_path:
                _write_private_file(copy_path, image)
                copy_path.replace(path)
        rollback.pop_all()
        for side_path in find_side_files(path):
            _sync_directory(path.parent)
            side_path.unlink()
        _sync_directory(path.parent)
    return backup_path


def _lock_file(path: Path) -> FileLock:
    """Return the lock that a process holds while it creates or replaces the database at `path`."""
    return FileLock(path.with_suffix(".lock"), timeout=LOCK_TIMEOUT_SECONDS, mode=0o600)


@contextmanager
def _reserve_temporary_path(path: Path) -> Iterator[Path]:
    """Yield a fixed path beside `path`, and delete any database that is there before and after the block."""
    temporary_path = path.with_name(f".{path.name}.copy")

    def delete_files() -> None:
        for file_path in (temporary_path, *find_side_files(temporary_path)):
            file_path.unlink(missing_ok=True)

    delete_files()
    try:
        yield temporary_path
    finally:
        delete_files()


def _write_private_file(path: Path, data: bytes) -> None:
    with write_atomically(path, mode=0o600) as temporary_path:
        temporary_path.write_bytes(data)


def _sync_directory(directory: Path) -> None:
    """Make the renames and deletions in `directory` durable, on a system that can sync a directory."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
