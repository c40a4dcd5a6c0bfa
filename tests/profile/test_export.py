import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from predictor import InputError, Profile, ProfileError
from predictor.language.language import load_language
from predictor.profile import database
from predictor.profile.database import DATABASE_FILE_NAME
from predictor.profile.export import SECTIONS_BY_VERSION, VALIDATION_BATCH_ROWS
from predictor.profile.schema import SCHEMA_VERSION
from tests.profile.helpers import build_profile, get_entries, get_personalization, get_suggestion

# Earlier releases wrote the version-* files here. Never regenerate them: every release must open them.
FIXTURE_DIRECTORY = Path(__file__).parent
VERSION_1_EXPORT = json.loads((FIXTURE_DIRECTORY / "version-1-used.json").read_text(encoding="utf-8"))


@pytest.fixture
def version_1_directory(tmp_path):
    shutil.copyfile(FIXTURE_DIRECTORY / "version-1-used.sqlite", tmp_path / DATABASE_FILE_NAME)
    return tmp_path


def read_schema_version(directory):
    with closing(sqlite3.connect(directory / DATABASE_FILE_NAME)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def assert_version_1_contents(profile):
    """Assert that `profile` has exactly the contents of the version 1 fixture, and suggests from them."""
    export = profile.export()
    for section in ("spellings", "pairs", "sentences", "listed", "marks"):
        expected_rows = VERSION_1_EXPORT[section]
        assert sorted(row[: len(expected_rows[0])] for row in export[section]) == expected_rows
    assert profile.learned_word_count == sum(count for _, count, _ in VERSION_1_EXPORT["spellings"])
    assert [get_suggestion(profile, word) for word in ("Zelvrak", "Ilvarra", "teh")] == [
        "Zelvrak",
        "Ilvarra",
        None,
    ]
    personalization = get_personalization(profile, "")
    # The other sentences have bigrams that occurred only once.
    assert personalization.primer_sentences == ("Please ask Zelvrak for more tea.",)
    assert (personalization.is_allowed("shed", 4), personalization.is_allowed("crap", 0)) == (False, True)


def test_version_1_database_is_upgraded_without_loss(version_1_directory):
    with Profile(version_1_directory) as profile:
        assert_version_1_contents(profile)
        # Version 1 imported this document, so its fingerprint must still match.
        profile.import_text("The ferry leaves at noon.\nWe have 2 tickets. Bring a coat.\n")
        assert_version_1_contents(profile)
        profile.learn("More tea")
        assert (profile.listing()["words"]["tea"], len(profile.listing()["sentences"])) == (3, 7)
    assert (
        read_schema_version(version_1_directory),
        [path.name for path in version_1_directory.iterdir()],
    ) == (SCHEMA_VERSION, [DATABASE_FILE_NAME])


def test_version_1_export_is_restored_without_loss():
    profile = Profile()
    profile.restore(VERSION_1_EXPORT)
    assert_version_1_contents(profile)


def test_earliest_version_1_database_opens(tmp_path):
    shutil.copyfile(FIXTURE_DIRECTORY / "version-1.sqlite", tmp_path / DATABASE_FILE_NAME)
    with Profile(tmp_path) as profile:
        assert (get_suggestion(profile, "Oszkuro"), profile.blocked) == ("Oszkuro", {"shed"})


def test_upgrade_includes_commits_in_the_write_ahead_log(version_1_directory):
    program = """import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.execute("INSERT INTO listed VALUES ('gate', 'gate', 0)")
os._exit(0)"""
    subprocess.run([sys.executable, "-c", program, version_1_directory / DATABASE_FILE_NAME], check=True)
    assert (version_1_directory / f"{DATABASE_FILE_NAME}-wal").stat().st_size
    assert Profile(version_1_directory).blocked == {"gate", "shed"}


@pytest.mark.parametrize("statement", ["DROP TABLE", "CREATE INDEX", "INSERT INTO pairs", "COMMIT"])
def test_upgrade_is_atomic_when_the_process_is_killed(version_1_directory, statement):
    program = """import os, sqlite3, sys
connect = sqlite3.connect
def connect_with_kill_hook(name, **options):
    connection = connect(name, **options)
    if "mode=rw" in name:
        connection.execute("PRAGMA cache_size = 1")  # spills uncommitted pages to the file
        connection.set_trace_callback(lambda sql: sql.startswith(sys.argv[2]) and os._exit(9))
    return connection
sqlite3.connect = connect_with_kill_hook
from predictor import Profile
Profile(sys.argv[1])"""
    assert subprocess.run([sys.executable, "-c", program, version_1_directory, statement]).returncode == 9
    with Profile(version_1_directory) as profile:
        assert_version_1_contents(profile)


def test_locked_version_1_database_is_readable_and_upgraded_once_unlocked(version_1_directory, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0.1)
    with closing(sqlite3.connect(version_1_directory / DATABASE_FILE_NAME)) as other_connection:
        other_connection.execute("SELECT * FROM words").fetchall()
        profile = Profile(version_1_directory)
        assert_version_1_contents(profile)
        with pytest.raises(ProfileError, match="another program") as raised:
            profile.learn("More tea")
        assert raised.value.code == "profile_busy"
        assert read_schema_version(version_1_directory) == 1
    profile.learn("More tea")
    assert (read_schema_version(version_1_directory), profile.listing()["words"]["tea"]) == (
        SCHEMA_VERSION,
        3,
    )


@pytest.mark.parametrize("source", ["database", "export"])
def test_version_2_is_upgraded_without_loss(tmp_path, source):
    old_export = json.loads((FIXTURE_DIRECTORY / "version-2.json").read_text(encoding="utf-8"))
    if source == "database":
        shutil.copyfile(FIXTURE_DIRECTORY / "version-2.sqlite", tmp_path / DATABASE_FILE_NAME)
    profile = Profile(tmp_path)
    if source == "export":
        profile.restore(old_export)
    else:
        assert profile.learn("Quince").reason == "secret"  # the old profile's last message asked for a PIN
    export = profile.export()
    for section in SECTIONS_BY_VERSION[2]:
        old_rows = old_export[section]
        rows = [row[: len(old_rows[0])] for row in export[section]]
        assert rows == old_rows or (section == "hashes" and all(row in rows for row in old_rows)), section

    # Version 2 imported this document, and learned the last line three times.
    profile.import_text("Tell Oszkuro at 6.\nThe ferry leaves at noon.\n" + "Lift my arm.\n" * 3)
    assert profile.export()["words"] == old_export["words"]
    assert profile.learn("Lift my arm.").learned and profile.listing()["messages"] == {"Lift my arm.": 4}
    assert not get_personalization(profile, "", load_language("de")).is_allowed("die", 3)


def test_restore_is_lossless_and_idempotent():
    profile = build_profile(
        *["Ask Jo-Jo for the lamp."] * 3, "Ask Zelvark abuot it.", "Ask Zelvark abuot it."
    )
    profile.import_text("A longer letter.")
    profile.block("shed")
    profile.allow("Oszkuro")
    profile.teach_all([("Gran’s flat", "gf"), "🙂", "Two\nlines"])
    profile.set(filter="child")
    export = json.loads(json.dumps(profile.export()))
    assert [section for section, rows in export.items() if not rows] == ["marks"]
    copy = Profile()
    for data in (export, {"id": 1, "profile": export}):  # the second is a server's response
        copy.restore(data)
        assert (copy.export(), copy.listing()) == (export, profile.listing())


def test_restore_takes_the_maximum_message_count_across_salts():
    profile = build_profile("Lift my arm.", "Pass the salt.")
    profile.restore(build_profile(*["Lift my arm."] * 2).export())
    assert get_entries(profile, "", is_message=True) == []
    profile.learn("Lift my arm.")
    assert profile.listing()["messages"] == {"Lift my arm.": 3}


@pytest.mark.parametrize(
    "override",
    [
        {"format": "other"},
        {"version": SCHEMA_VERSION + 1},
        {"version": [2]},
        {"version": True},
        {"pairs": None},
        {"spellings": [["two words", 1, 0]]},
        {"spellings": [["tea", -1, 0]]},
        {"spellings": [["tea", 2**70, 0]]},
        {"spellings": [["tea", 1.0, 0]]},
        {"spellings": [["tea", "1", 0]]},
        {"spellings": [[b"tea", 1, 0]]},
        {"listed": [["tea"]]},
        {"listed": [["tea", 1, "", 1]]},
        {"listed": [["tea", True, ""]]},
        {"listed": [("tea", 1, "")]},
        {"marks": [[0, 1]]},
        {"taught": [["\x1b[2J", ""]]},
        {"messages": [["half an emoji \ud83d", 3]]},
        {"settings": [["filter", "none"]]},
    ],
)
def test_invalid_export_is_rejected_without_changes(override):
    profile = Profile()
    with pytest.raises(InputError):
        profile.restore(build_profile("More tea").export() | override)
    assert profile.export() == Profile().export()


@pytest.mark.parametrize("valid_row_count", [0, VALIDATION_BATCH_ROWS - 1, VALIDATION_BATCH_ROWS + 1])
def test_validation_error_names_the_first_invalid_row_and_no_value(valid_row_count):
    rows = [["tea", 1, ""]] * valid_row_count + [["Zelvrak Hall", 1, ""]] * 2
    with pytest.raises(InputError, match=f"^row {valid_row_count + 1} of the exported listed") as raised:
        Profile().restore(Profile().export() | {"listed": rows})
    assert "Zelvrak" not in f"{raised.value} {raised.value.__context__}"


def test_importing_the_package_does_not_import_pydantic():
    program = "import sys; from predictor import Profile; Profile(); sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_word_that_normalizes_to_a_leading_apostrophe_is_restored():
    profile, copy = Profile(), Profile()
    profile.learn("Dit is \u0149 kat")
    copy.restore(profile.export())
    assert copy.listing() == profile.listing()
