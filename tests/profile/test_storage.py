import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path, PureWindowsPath

import pytest

from predictor import Predictor
from predictor.errors import ProfileError
from predictor.profile.database import DATABASE_FILE_NAME, build_uri
from predictor.profile.profile import Profile
from tests.profile.helpers import build_profile, get_entries, get_personalization, get_suggestion

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "my profile #1?" if os.name == "posix" else tmp_path / "my profile #1"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def start_process(directory, program, open_profile=True):
    """Start a Python process that runs `program`, by default with `profile` opened on `directory`."""
    preamble = "import sys\nfrom predictor import Profile\n"
    if open_profile:
        preamble += "profile = Profile(sys.argv[1])\n"
    return subprocess.Popen(
        [sys.executable, "-uc", preamble + program, directory], stdout=subprocess.PIPE, text=True
    )


def read_word_count(directory, word):
    with Profile(directory) as profile:
        return profile.listing()["words"][word]


def test_reads_and_deletions_create_no_files(directory):
    with Profile(directory) as profile:
        profile.listing()
        profile.export()
        profile.forget("tea")
        profile.clear()
        profile.learn("12345")
    assert not directory.exists()


@requires_posix
def test_only_the_owner_can_read_a_profile(directory):
    directory.mkdir(mode=0o755)
    with Profile(directory) as profile:
        profile.learn("More tea")
        assert [path for path in (directory, *directory.iterdir()) if path.stat().st_mode & 0o077] == []


def test_refresh_loads_a_database_created_after_opening(directory):
    with Profile(directory) as reader, Profile(directory) as writer:
        for name in ("Zelvrak", "Oszkuro"):
            revision = reader.revision
            reader.refresh()
            assert reader.revision == revision
            writer.learn(f"Please ask {name} to call.")
            reader.refresh()
            assert reader.revision != revision
            assert get_suggestion(reader, name) == name


@pytest.mark.parametrize("delete", [lambda profile: profile.forget("zelvrak"), Profile.clear])
def test_deleted_word_is_erased_from_the_files(directory, delete):
    with Profile(directory) as profile, Profile(directory) as other_profile:
        profile.allow("Zelvrak")
        profile.teach("Zelvrak", "zh")
        profile.import_text("Call Jo-Zelvrak for me.\n" * 3)
        for letter in "abcdefghijklmnopqrst":
            profile.learn(f"Zelvrak has the tea. It is Zelvrak's tea. Ask Zelvrak for {letter}o{letter}a.")
        other_profile.refresh()
        assert b"zelvrak" in b"".join(read_files(directory).values())
        delete(profile)
        assert b"zelvrak" not in b"".join(read_files(directory).values()).lower()
        other_profile.refresh()
        assert (
            get_suggestion(other_profile, "Zelvrak"),
            get_personalization(other_profile, "").primer_sentences,
        ) == (None, ())


def test_acknowledged_writes_survive_a_killed_process(directory):
    acknowledged_count = 0
    for kill_count, write_count in enumerate((1, 7, 30), 1):
        with start_process(directory, "while True: profile.learn('more tea'); print('ok')") as process:
            for _ in range(write_count):
                assert process.stdout.readline() == "ok\n"
            process.kill()
            acknowledged_count += write_count + process.stdout.read().count("ok")
        assert (
            acknowledged_count
            <= read_word_count(directory, "tea")
            == read_word_count(directory, "more")
            <= acknowledged_count + kill_count
        )


def test_concurrent_processes_and_threads_lose_no_updates(directory):
    processes = [start_process(directory, "for _ in range(40): profile.learn('more tea')") for _ in range(2)]
    with Profile(directory) as profile, ThreadPoolExecutor(4) as executor:
        list(
            executor.map(
                lambda _: (profile.learn("more tea"), get_personalization(profile, "more t")), range(40)
            )
        )
    for process in processes:
        process.communicate()
    assert read_word_count(directory, "tea") == 120


@requires_posix
def test_full_disk_is_reported_and_loses_no_acknowledged_write(directory):
    program = """
import resource
from predictor.errors import ProfileError
profile.learn("more tea")
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
try:
    while True:
        profile.learn("more tea")
        print("ok")
except ProfileError as error:
    assert error.code == "profile_io_error"
    print(error)
assert "cannot use" in profile.trouble
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
profile.learn("more tea")
assert profile.trouble is None
"""
    process = start_process(directory, program)
    *acknowledgements, error = process.communicate()[0].splitlines()
    assert process.returncode == 0
    assert error.startswith("cannot use the profile")
    assert read_word_count(directory, "tea") == len(acknowledgements) + 2


def test_forget_succeeds_without_space_for_a_vacuum_and_a_later_write_vacuums(directory, monkeypatch):
    vacuum_results = []

    class FullDiskConnection(sqlite3.Connection):
        def execute(self, sql, *parameters):
            if sql == "VACUUM":
                vacuum_results.append(bool(vacuum_results))
                if not vacuum_results[-1]:
                    raise sqlite3.OperationalError("database or disk is full")
            return super().execute(sql, *parameters)

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=FullDiskConnection))
    profile = build_profile("Ask Zelvrak", directory=directory)
    assert (profile.forget("Zelvrak"), profile.trouble, vacuum_results) == (True, None, [False])
    assert profile.listing()["words"] == {"ask": 1}
    for _ in range(2):
        Profile(directory).learn("More tea")
    assert vacuum_results == [False, True]


def test_a_request_waits_for_a_locked_database_once_and_within_its_deadline(directory, model, monkeypatch):
    predictor = Predictor(model, profile=build_profile("Lift my arm.", directory=directory))
    timeouts, connect = [], sqlite3.connect

    def record_timeout(*arguments, timeout, **options):
        timeouts.append(timeout)
        return connect(*arguments, timeout=timeout, **options)

    with closing(sqlite3.connect(directory / DATABASE_FILE_NAME)) as other_connection:
        other_connection.execute("BEGIN EXCLUSIVE")
        monkeypatch.setattr(sqlite3, "connect", record_timeout)
        assert predictor.phrases("I would ", deadline_ms=40).words
    assert len(timeouts) > 3
    assert sum(timeouts) == pytest.approx(0.01)


def test_reads_are_not_blocked_by_a_write_transaction(directory):
    with Profile(directory) as profile, ThreadPoolExecutor(1) as executor:
        profile.learn("more tea")
        expected = get_personalization(profile, "more te").biases
        with closing(sqlite3.connect(directory / DATABASE_FILE_NAME)) as other_connection:
            other_connection.execute("BEGIN IMMEDIATE")
            pending_write = executor.submit(profile.learn, "more tea")
            for _ in range(50):
                profile.refresh()
                assert get_personalization(profile, "more te").biases == expected != {}
        pending_write.result()
        assert profile.learned_word_count == 4


@pytest.mark.parametrize(
    ("corrupt", "code", "message"),
    [
        (lambda data: b"", "profile_corrupt", "damaged"),
        (lambda data: b"not a database" * 99, "profile_corrupt", "damaged"),
        (lambda data: data[: len(data) // 2], "profile_corrupt", "damaged"),
        (lambda data: data[:-8192] + b"\xff" * 8192, "profile_corrupt", "damaged"),
        # Byte 63 of the header is the low byte of the schema version.
        (lambda data: data[:63] + b"\x7f" + data[64:], "profile_too_new", "newer version"),
    ],
)
def test_corrupt_or_newer_database_is_reported_and_not_modified(directory, corrupt, code, message, caplog):
    with Profile(directory) as profile:
        profile.learn("We would like more tea.")
    path = directory / DATABASE_FILE_NAME
    path.write_bytes(corrupt(path.read_bytes()))
    expected_files = read_files(directory)
    with pytest.raises(ProfileError, match=message) as raised:
        Profile(directory)
    assert raised.value.code == code
    assert str(path) in str(raised.value)
    profile = Profile(directory, strict=False)
    for method in (
        lambda: profile.learn("tea"),
        lambda: profile.teach("tea"),
        profile.clear,
        profile.listing,
    ):
        with pytest.raises(ProfileError, match=message) as raised:
            method()
        assert raised.value.code == code
        assert get_personalization(profile, "").is_allowed("tea", 0)
    assert message in profile.trouble and str(directory) not in profile.trouble
    assert len(caplog.records) == 1
    assert read_files(directory) == expected_files


def test_closed_profile_raises_an_error():
    profile = Profile()
    profile.close()
    with pytest.raises(ProfileError, match="closed") as raised:
        profile.learn("more tea")
    assert raised.value.code == "profile_closed"


def test_personalization_survives_random_byte_corruption(directory):
    with build_profile(*["Ask Jo-Jo for Zelvrak's tea."] * 3, directory=directory) as profile:
        profile.teach("Zelvrak", "zh")
        profile.block("shed")
        profile.set(filter="off")
    path, rng, error_count = directory / DATABASE_FILE_NAME, random.Random(0), 0
    valid_data = path.read_bytes()
    for offset in rng.sample([index for index, byte in enumerate(valid_data) if byte], 150):
        path.write_bytes(valid_data[:offset] + rng.randbytes(1) + valid_data[offset + 1 :])
        with Profile(directory, strict=False) as profile:
            assert all(
                get_personalization(profile, text).is_allowed("tea", 0)
                for text in ("", "Ask j", "Ask Ze", "zh")
            )
            error_count += profile.trouble is not None
    assert error_count


def test_blocklist_survives_corruption_and_a_repaired_database_is_reloaded(directory):
    with build_profile("Ask Zelvrak.", directory=directory) as profile:
        profile.block("shed")
        valid_data = (directory / DATABASE_FILE_NAME).read_bytes()
        (directory / DATABASE_FILE_NAME).write_bytes(b"not a database")
        assert not get_personalization(profile, "").is_allowed("shed", 4)
        assert "damaged" in profile.trouble
        (directory / DATABASE_FILE_NAME).write_bytes(valid_data)
        assert (profile.trouble, get_suggestion(profile, "Zelvrak")) == (None, "Zelvrak")


@requires_posix
@pytest.mark.parametrize("fixture_name", [None, "version-1-used.sqlite"])
def test_read_only_profile_is_readable_and_rejects_writes(fixture_name):
    program = """
import os
from predictor.errors import ProfileError
profile = Profile()  # loads the modules and data before the process drops its privileges
profile.learn("Load all that learning needs.")
profile.listing()
if not os.getuid():  # root ignores file permissions
    os.setuid(54321)
profile = Profile(sys.argv[1])
print(profile.trouble, profile.listing()["words"]["Zelvrak"])
try:
    profile.learn("more tea")
except ProfileError as error:
    print(error.code)
"""
    with tempfile.TemporaryDirectory() as temporary_directory:  # other users cannot access `tmp_path`
        directory = Path(temporary_directory)
        if fixture_name:
            shutil.copyfile(Path(__file__).with_name(fixture_name), directory / DATABASE_FILE_NAME)
        else:
            build_profile(*["Ask Zelvrak."] * 2, directory=directory).close()
        expected_files = read_files(directory)
        for path in (*directory.iterdir(), directory):
            path.chmod(0o555)
        output = start_process(directory, program, open_profile=False).communicate()[0]
        assert output == "the profile is read-only, so nothing can be stored 2\nprofile_read_only\n"
        assert read_files(directory) == expected_files


def test_main_database_file_contains_every_acknowledged_write(directory, tmp_path):
    with build_profile("Ask Zelvrak.", directory=directory):
        shutil.copy(directory / DATABASE_FILE_NAME, tmp_path)
    assert read_word_count(tmp_path, "Zelvrak") == 1


@pytest.mark.parametrize("write", [Profile.clear, lambda profile: profile.learn("More tea")])
def test_orphaned_write_ahead_log_is_deleted_and_not_replayed(directory, write):
    directory.mkdir()
    (directory / f"{DATABASE_FILE_NAME}-wal").write_text("Zelvrak")
    with Profile(directory) as profile:
        write(profile)
    assert b"Zelvrak" not in b"".join(read_files(directory).values())


def test_files_left_by_an_interrupted_creation_are_deleted(directory):
    directory.mkdir()
    for suffix in ("", "-journal"):
        (directory / f".{DATABASE_FILE_NAME}.partial{suffix}").write_text("not a database")
    build_profile("More tea", directory=directory).close()
    assert read_word_count(directory, "tea") == 1
    assert not any("partial" in name for name in read_files(directory))


def test_writes_follow_a_deleted_or_replaced_database_file(directory, tmp_path):
    build_profile("Ask Oszkuro.", directory=tmp_path / "backup").close()
    with build_profile("Ask Zelvrak.", directory=directory) as profile:
        assert get_suggestion(profile, "Zelvrak")
        shutil.rmtree(directory)
        assert not get_suggestion(profile, "Zelvrak")
        profile.learn("More tea")
        assert read_word_count(directory, "tea") == 1
        (tmp_path / "backup" / DATABASE_FILE_NAME).replace(directory / DATABASE_FILE_NAME)
        profile.learn("More toast")
        assert (get_suggestion(profile, "Oszkuro"), read_word_count(directory, "toast")) == ("Oszkuro", 1)


@requires_posix
def test_forked_child_can_write_after_its_parent_closes(directory):
    program = """
import os
profile.learn("more tea")
read_end, write_end = os.pipe()
if child_pid := os.fork():
    profile.close()
    os.write(write_end, b".")
    os.waitpid(child_pid, 0)
else:
    os.read(read_end, 1)
    profile.learn("more tea")
    os._exit(0)
"""
    start_process(directory, program).communicate()
    assert read_word_count(directory, "tea") == 2


def test_personalization_falls_back_to_the_cache_while_the_database_is_locked(directory):
    with (
        build_profile(*["Lift my arm."] * 3, directory=directory) as profile,
        closing(sqlite3.connect(directory / DATABASE_FILE_NAME)) as other_connection,
    ):
        revision = profile.revision
        other_connection.execute("BEGIN EXCLUSIVE")
        assert (get_entries(profile, "", is_message=True), profile.trouble) == ([], None)
        other_connection.rollback()
        assert get_entries(profile, "", is_message=True) and profile.revision != revision


def test_old_sqlite_is_reported_and_does_not_stop_predictions(directory, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    profile = Profile(directory, strict=False)
    with pytest.raises(ProfileError, match=r"needs SQLite 3\.37") as raised:
        profile.learn("More tea")
    assert raised.value.code == "sqlite_too_old"
    assert get_personalization(profile, "").is_allowed("tea", 0) and not directory.exists()


def test_uri_of_a_unc_path_has_no_authority():
    assert (
        build_uri(PureWindowsPath(r"\\host\home\my profile"), "mode=rw")
        == "file:////host/home/my%20profile?mode=rw"
    )
    assert build_uri(PureWindowsPath(r"C:\profile"), "mode=rw") == "file:///C:/profile?mode=rw"
