import json

import pytest

from predictor import InputError
from predictor.importers import documents
from predictor.language.language import load_language
from tests.importers.helpers import parse_messages, parse_user_texts


def test_board_yields_what_each_button_speaks():
    buttons = [
        {"label": "tea", "vocalization": "More tea, please"},
        {"label": "Good\nnight"},
        {"label": "Good night"},
        {"label": 7},
        {"label": "Food", "load_board": {"id": "2"}},
        {"label": "Drinks", "vocalization": "I am thirsty", "load_board": {"id": "3"}},
        {"label": "Clear", "action": ":clear"},
        {"label": "s", "actions": ["+s"]},
        {"image_id": "1"},
        None,
    ]
    board = json.dumps({"format": "open-board-0.1", "name": "Excluded", "buttons": buttons})
    expected = ["More tea, please", "Good night", "7", "I am thirsty"]
    assert documents.parse_entries(board) == [(text, "") for text in expected]
    assert parse_user_texts(board) == expected
    with pytest.raises(InputError, match="JSON, and line 1"):
        documents.parse_entries(board[:-5])


def test_board_log_yields_only_the_users_utterances():
    events = [
        {"type": "utterance", "text": "Excluded", "modeling": True},
        {"type": "button", "label": "Excluded"},
        {"type": "note", "text": "Excluded"},
        {"type": "utterance", "text": "More tea"},
    ]
    log = {"format": "open-board-log-0.1", "sessions": [{"events": events}]}
    assert parse_messages(f"/* Notice */\n{json.dumps(log)}") == [("Excluded", False), ("More tea", True)]
    with pytest.raises(InputError, match="learn it instead"):
        documents.parse_entries(json.dumps(log))
    with pytest.raises(InputError, match="anonymized"):
        parse_messages(json.dumps(log | {"anonymized": True}))


@pytest.mark.parametrize("suffix", [".dic", ".txt"])
def test_optikey_dictionary_yields_entries_without_counts(suffix, tmp_path):
    text = "Zelvrak|12\r\ngood night|0\r\nname|3\r\n"
    assert documents.parse_entries(text, suffix) == [("Zelvrak", ""), ("good night", ""), ("name", "")]
    (path := tmp_path / f"words{suffix}").write_text(text, encoding="utf-8-sig", newline="")
    assert len(load_language().customize(lexicon=path).lexicon) == 4


def test_hotstrings_yield_entries_with_shortcuts():
    script = "#Requires AutoHotkey v2\n; Mine\n::mt::More tea`, please{!} ; polite\n:*?:gn::Good night\n"
    assert documents.parse_entries(script) == [("More tea, please!", "mt"), ("Good night", "gn")]


@pytest.mark.parametrize("line", ["^j::Send Tea", "::a::Tea{Enter}", ":X:a::Run notepad", "::a::"])
def test_script_that_does_more_than_type_text_is_rejected(line):
    with pytest.raises(InputError, match="line 2 of this AutoHotkey"):
        documents.parse_entries(f"::gn::Good night\n{line}", ".ahk")
