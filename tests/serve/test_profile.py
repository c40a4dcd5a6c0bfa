"""The profile methods, through the backends."""

import subprocess
import sys

import pytest

from predictor import InputError, Profile, ProfileError
from predictor.profile.database import DATABASE_FILE_NAME
from predictor.serve.methods import MAX_REQUEST_BYTES
from tests.serve.backends import HttpClient, get_words, start_process


def test_a_taught_entry_is_suggested_listed_and_forgotten(client):
    client.call("teach", text="0161 496 0000", shortcut="tel")
    assert get_words(client.call("predict", text="Ring tel", deadline_ms=None))[0] == "0161 496 0000"
    assert client.call("list")["taught"] == [{"text": "0161 496 0000", "shortcut": "tel"}]
    assert [client.call("forget", word="0161 496 0000")["found"] for _ in range(2)] == [True, False]


def test_settings_apply_to_later_requests(client):
    try:
        client.call("set", filter="child", learning=False)
        client.call("learn", text="More tea")
        assert "shit" not in get_words(client.call("predict", text="Oh shi", deadline_ms=None))
        listing = client.call("list")
        assert (listing["words"], listing["settings"]) == ({}, {"filter": "child", "learning": False})
    finally:
        client.call("set", filter="standard", learning=True)


def test_importing_a_chat_requires_a_speaker(client):
    chat = "03/02/2024, 09:15 - Ann: Tea?\n03/02/2024, 09:16 - Bo: Yes"
    with pytest.raises(InputError) as raised:
        Profile().import_text(chat)
    response = client.call("import", text=chat)
    assert "Ann (1), Bo (1)" in response["error"]
    assert response["code"] == raised.value.code
    client.call("import", text=chat, speaker="Bo")
    assert client.call("list")["words"] == {"yes": 1}


def test_an_import_may_exceed_the_size_limit_of_other_requests(client):
    client.call("learn", text="tea")
    export = client.call("export")["profile"] | {"padding": " " * MAX_REQUEST_BYTES}
    client.call("clear")
    assert client.call("import", profile=export) == {"ok": True}
    assert client.call("list")["words"] == {"tea": 1}


def test_a_corrupt_profile_is_logged_once_and_prediction_still_works(model, tmp_path):
    (tmp_path / DATABASE_FILE_NAME).write_text("not a database")
    with pytest.raises(ProfileError) as raised:
        Profile(tmp_path)
    expected_message = str(raised.value)
    # The status omits the file's path.
    expected_status = expected_message.replace(f" {tmp_path / DATABASE_FILE_NAME}", "")
    reason = expected_message.rpartition(DATABASE_FILE_NAME)[2].encode()

    with start_process("predictor", "serve", "--port", 0, "--profile", tmp_path) as process:
        server = HttpClient(process)
        assert server.call("learn", text="More tea") == {"error": expected_message, "code": raised.value.code}
        assert get_words(server.call("predict", text="Open the win", deadline_ms=None))[0] == "window"
        assert server.get_json("/health")["profile"] == server.call("info")["profile"] == expected_status
        process.terminate()
        assert process.communicate()[1].count(reason) == 1
    command = [sys.executable, "-m", "predictor", "suggest", "Open the win", "--profile", tmp_path]
    result = subprocess.run(command, capture_output=True, check=True)
    assert (result.stdout.split()[0], result.stderr.count(reason)) == (b"window", 1)
    assert (tmp_path / DATABASE_FILE_NAME).read_text() == "not a database"
