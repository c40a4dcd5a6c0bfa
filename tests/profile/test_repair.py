import errno
import os
import random
import shutil
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from click.testing import CliRunner

from predictor.cli import main
from predictor.errors import ProfileError
from predictor.profile import repair
from predictor.profile.database import DATABASE_FILE_NAME
from predictor.profile.profile import Profile
from predictor.profile.repair import repair_profile
from predictor.profile.schema import CONTENT_TABLES, SCHEMA_VERSION

PAGE_SIZE = 4096
TABLES = [*CONTENT_TABLES, "settings"]
VERSION_1_PATH = Path(__file__).with_name("version-1-used.sqlite")
VERSION_2_SCRIPT = """
    DROP TABLE word_languages; DROP TABLE message_ids;
    ALTER TABLE hashes DROP forgotten; ALTER TABLE state DROP needs_vacuum;
    CREATE TABLE old (word TEXT PRIMARY KEY, spelling TEXT NOT NULL, allowed INT NOT NULL)
        WITHOUT ROWID, STRICT;
    INSERT INTO old SELECT word, spelling, allowed FROM listed;
    DROP TABLE listed; ALTER TABLE old RENAME TO listed; PRAGMA user_version = 2;
"""


def generate_word(generator):
    return "".join(generator.choice("bdklmnrstvz") + generator.choice("aeioué") for _ in range(3))


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """Return the file of a profile that has rows in every table, interior pages and overflow pages."""
    directory, generator = tmp_path_factory.mktemp("profile"), random.Random(1)
    words = [generate_word(generator) for _ in range(350)]
    words += [word.capitalize() for word in words[:30]] + ["don't", "well-known"]
    messages = [" ".join(generator.choices(words, k=4)).capitalize() + "." for _ in range(220)]
    with Profile(directory) as profile:
        profile.import_text("\n".join(messages + messages[:20] * 2))
        for index in range(20):
            profile.learn("Please ask Zelvrak for a well-known tea.", message_id=str(index))
        profile.teach_all([("Zelvrak Hall", "zh"), " ".join(words[:130]), "06 12 34 56 78", "Oszkuro"])
        profile.block("shed")
        profile.block("Ilvarra")
        profile.allow("crap")
        profile.set(filter="off")
    execute_script(directory / DATABASE_FILE_NAME, "INSERT INTO marks VALUES (3, 159034676052018)")
    return (directory / DATABASE_FILE_NAME).read_bytes()


@pytest.fixture
def path(tmp_path, image):
    (tmp_path / DATABASE_FILE_NAME).write_bytes(image)
    return tmp_path / DATABASE_FILE_NAME


def execute_script(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.suffix != ".lock"}


def read_rows(image):
    """Return the rows of each table in primary key order. `serial` is omitted, as it is renumbered."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.deserialize(image)
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        columns = {"taught": "key, folded, text, shortcut, cue"}
        return {
            table: connection.execute(f"SELECT {columns.get(table, '*')} FROM {table} NOT INDEXED").fetchall()
            for table in TABLES
        }


@cache
def locate_rows(image):
    """Return the (table, row) pairs on each page, from the `dbstat` virtual table and SQL alone."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.deserialize(image)
        if ("ENABLE_DBSTAT_VTAB",) not in connection.execute("PRAGMA compile_options").fetchall():
            pytest.skip("needs SQLite's dbstat virtual table")
        pages = connection.execute("SELECT name, path, pageno, ncell FROM dbstat").fetchall()
    rows_by_page = {number: set() for _, _, number, _ in pages}
    for table, rows in read_rows(image).items():
        # The path of a cell sorts after those in its left subtree, which is the order of the rows.
        cells = [
            (f"{page_path}{index:03x}", number)
            for name, page_path, number, cell_count in pages
            if name == table
            for index in range(cell_count)
        ]
        cells.sort(key=lambda cell: cell[0] + "~")
        for (cell_path, number), row in zip(cells, rows, strict=True):
            overflow = [page[2] for page in pages if page[0] == table and page[1].startswith(f"{cell_path}+")]
            for page_number in (number, *overflow):
                rows_by_page[page_number].add((table, row))
    return rows_by_page


def corrupt_page(image, number, kind="zeros"):
    """Return `image` with the page `number` corrupted in the way that `kind` names."""
    generator, data, start = random.Random(number), bytearray(image), (number - 1) * PAGE_SIZE
    match kind:
        case "zeros":
            data[start : start + PAGE_SIZE] = bytes(PAGE_SIZE)
        case "random":
            data[start : start + PAGE_SIZE] = generator.randbytes(PAGE_SIZE)
        case "flips":  # one is in the page's header, and one in its last cell
            for offset in (generator.randrange(12), generator.randrange(PAGE_SIZE), PAGE_SIZE - 3):
                data[start + offset] ^= generator.randrange(1, 256)
        case "truncation":
            del data[start + generator.choice((0, PAGE_SIZE // 2)) :]
    return bytes(data)


def get_root_page(path, table):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table]).fetchone()[0]


def corrupt_root_page(path, table):
    path.write_bytes(corrupt_page(path.read_bytes(), get_root_page(path, table)))


def read_export(directory):
    with Profile(directory) as profile:
        return profile.export()


def run_command(directory, exit_code=0):
    result = CliRunner().invoke(main, ["profile", "repair", "--profile", str(directory)])
    assert result.exit_code == exit_code, result.output
    return result.output


@pytest.mark.parametrize("kind", ["zeros", "random", "flips", "truncation"])
def test_every_row_on_the_other_pages_is_saved(path, image, kind):
    rows_by_page, original_rows = locate_rows(image), read_rows(image)
    all_rows = set().union(*rows_by_page.values())
    frequencies = {word: frequency for _, word, _, frequency in original_rows["words"]}
    for number in range(2 if kind == "truncation" else 1, len(image) // PAGE_SIZE + 1):
        path.write_bytes(corrupt_image := corrupt_page(image, number, kind))
        if not (result := repair_profile(path.parent)):
            assert kind == "flips"  # only unused bytes or counts were changed
            assert read_export(path.parent)
            continue
        assert result.backup_path.read_bytes() == corrupt_image
        result.backup_path.unlink()
        lost_numbers = [n for n in rows_by_page if n == number or (kind == "truncation" and n > number)]
        lost_rows = set().union(*(rows_by_page[n] for n in lost_numbers))
        rows = read_rows(path.read_bytes())
        missing_rows = all_rows - {(table, row) for table in TABLES for row in rows[table]}
        # A flip can change the count of a spelling, from which the count of its word is derived.
        changed_words = {row[0] for table, row in lost_rows if table == "spellings" and kind == "flips"}
        missing_rows -= {
            (table, row) for table, row in missing_rows if table == "words" and row[1] in changed_words
        }
        assert missing_rows <= lost_rows, number
        if kind != "flips":
            assert {table for table, _ in missing_rows} <= result.incomplete_tables, number
            assert all(frequency <= frequencies[word] for _, word, _, frequency in rows["words"]), number
            for table in set(TABLES) - {"spellings", "words", "settings"}:
                assert set(rows[table]) <= set(original_rows[table]), (number, table)
        if kind in ("zeros", "random") and lost_rows:
            assert result.incomplete_tables == {table for table, _ in lost_rows}, number


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_lost_header_and_schema_lose_no_rows(path, tmp_path_factory, version):
    if version == 1:
        shutil.copyfile(VERSION_1_PATH, path)
    elif version == 2:
        execute_script(path, VERSION_2_SCRIPT)
    files = read_files(path.parent)
    assert repair_profile(path.parent) is None
    assert read_files(path.parent) == files
    expected = read_export(shutil.copytree(path.parent, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True))
    path.write_bytes(corrupt_page(path.read_bytes(), 1, "random"))
    result = repair_profile(path.parent)
    assert (result.incomplete_tables, result.reset_settings) == (set(), {})
    assert read_export(path.parent) == expected


def test_each_corrupt_byte_of_the_file_header_is_harmless_or_repaired(tmp_path):
    with Profile(tmp_path) as profile:
        profile.learn("Please ask Zelvrak for more tea.")
        expected = profile.export()
    path = tmp_path / DATABASE_FILE_NAME
    image = path.read_bytes()
    for offset in set(range(108)) - {62, 63}:  # those two give a plausible later version
        path.write_bytes(image[:offset] + bytes([image[offset] ^ 0x41]) + image[offset + 1 :])
        result = repair_profile(tmp_path)
        export = read_export(tmp_path)
        assert dict(export["settings"]) == (result.reset_settings if result else {})
        assert export | {"settings": []} == expected, offset


@pytest.mark.parametrize(
    ("old", "new", "lost_table"),
    [(b"tablelistedlisted", b"tablelisteXlisted", "listed"), (b"filteroff", b"filterofX", "settings")],
)
def test_a_changed_name_or_value_is_detected(path, image, old, new, lost_table):
    expected = read_export(path.parent)["listed"]
    path.write_bytes(image.replace(old, new))
    assert repair_profile(path.parent).incomplete_tables == {lost_table}
    assert read_export(path.parent)["listed"] == expected


def test_ambiguous_rows_never_raise_a_document_frequency(tmp_path):
    with Profile(tmp_path) as profile:
        profile.learn("zelvrak and zelvrak and zelvrak")
    path = tmp_path / DATABASE_FILE_NAME
    path.write_bytes(corrupt_page(path.read_bytes(), 1))
    repair_profile(tmp_path)
    assert read_export(tmp_path)["words"] == [["and", 1], ["zelvrak", 1]]


@pytest.mark.parametrize("lost_table", [None, "pairs"])
def test_free_pages_do_not_restore_deleted_rows(path, lost_table):
    execute_script(path, "PRAGMA secure_delete = OFF; DELETE FROM pairs")
    number = get_root_page(path, lost_table) if lost_table else 1
    path.write_bytes(corrupt_page(path.read_bytes(), number))
    assert repair_profile(path.parent).row_counts["pairs"] == 0


@pytest.mark.parametrize("number", [1, 9])
def test_the_wal_is_applied_and_backed_up(tmp_path, number):
    source_path, path = tmp_path / "source.sqlite", tmp_path / DATABASE_FILE_NAME
    shutil.copyfile(VERSION_1_PATH, source_path)
    with closing(sqlite3.connect(source_path, isolation_level=None)) as connection:
        connection.execute("INSERT INTO listed VALUES ('gate', 'gate', 0)")
        wal = Path(f"{source_path}-wal").read_bytes()
    path.write_bytes(corrupt_page(VERSION_1_PATH.read_bytes(), number))
    Path(f"{path}-wal").write_bytes(wal)
    result = repair_profile(tmp_path)
    assert Path(f"{result.backup_path}-wal").read_bytes() == wal
    assert len(read_files(tmp_path)) == 4
    assert ["gate", 0, ""] in read_export(tmp_path)["listed"]


def test_a_hot_journal_is_rolled_back(path, tmp_path_factory):
    expected, directory = read_export(path.parent), tmp_path_factory.mktemp("copy")
    index_page = get_root_page(path, "words_by_use")
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM listed; DELETE FROM pairs;")
        shutil.copytree(path.parent, directory, dirs_exist_ok=True)
    copy_path = directory / DATABASE_FILE_NAME
    copy_path.write_bytes(corrupt_page(copy_path.read_bytes(), index_page))
    assert Path(f"{repair_profile(directory).backup_path}-journal").exists()
    assert read_export(directory) == expected


def test_an_open_profile_loads_the_repaired_file_with_safe_settings(path):
    with Profile(path.parent) as profile:
        corrupt_root_page(path, "settings")
        assert profile.trouble
        output = run_command(path.parent)
        assert profile.trouble is None
        assert profile.listing()["settings"] == {"filter": "child", "learning": False}
        assert profile.blocked == {"shed", "ilvarra"}
    assert "now `child`" in output
    assert "now `off`" in output


def test_each_backup_is_private_and_has_a_new_name(path):
    for number, (table, warning) in enumerate(
        [("listed", "BLOCKED WORD"), ("taught", "Taught entries may")], 1
    ):
        corrupt_root_page(path, table)
        corrupt_image, output = path.read_bytes(), run_command(path.parent)
        backup_path = path.with_name(f"profile.damaged-{number}.sqlite")
        assert backup_path.read_bytes() == corrupt_image
        assert all(text in output for text in (warning, backup_path.name, "`forget`"))
        assert "zelvrak" not in output.lower()
        assert os.name != "posix" or not (backup_path.stat().st_mode | path.stat().st_mode) & 0o077


@pytest.mark.parametrize("failing_name", ["profile.damaged-1.sqlite", DATABASE_FILE_NAME])
def test_a_full_disk_changes_nothing(path, monkeypatch, failing_name):
    corrupt_root_page(path, "pairs")
    files, write_bytes = read_files(path.parent), Path.write_bytes

    def write_or_fail(self, data):
        write_bytes(self, data)
        if failing_name in self.name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", write_or_fail)
    with pytest.raises(ProfileError) as error:
        repair_profile(path.parent)
    assert (error.value.code, read_files(path.parent)) == ("profile_io_error", files)


def test_a_file_that_changes_during_the_repair_is_not_replaced(path, image, monkeypatch):
    corrupt_root_page(path, "pairs")
    monkeypatch.setattr(repair, "_sync_directory", lambda _: path.write_bytes(image))
    with pytest.raises(ProfileError) as error:
        repair_profile(path.parent)
    assert (error.value.code, read_files(path.parent)) == ("profile_busy", {DATABASE_FILE_NAME: image})


@pytest.mark.parametrize(
    ("prepare", "exit_code", "expected"),
    [
        (Path.touch, 0, "not damaged"),
        (Path.unlink, 1, "there is no profile"),
        (
            lambda path: execute_script(path, f"PRAGMA user_version = {SCHEMA_VERSION + 1}"),
            1,
            "newer version",
        ),
        (lambda path: path.write_bytes(b""), 1, "not a profile"),
        (lambda path: path.write_bytes(random.Random(0).randbytes(200_000)), 1, "not a profile"),
        (lambda path: (path.unlink(), execute_script(path, "CREATE TABLE words (a)")), 1, "not a profile"),
    ],
)
def test_a_file_that_is_not_a_corrupt_profile_is_unchanged(path, prepare, exit_code, expected):
    prepare(path)
    files = read_files(path.parent)
    assert expected in run_command(path.parent, exit_code)
    assert read_files(path.parent) == files
