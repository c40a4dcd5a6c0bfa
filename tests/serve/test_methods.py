"""Every method of the native API, over both HTTP and JSON lines."""

import json
from dataclasses import asdict

import pytest

from predictor.serve.methods import METHODS
from tests.serve.backends import get_words

TEXT = "Could you close the wi"


def to_json(result):
    return json.loads(json.dumps(asdict(result)))


def predict_words(client, text, **fields):
    return get_words(client.call("predict", text=text, deadline_ms=None, **fields))


def assert_matches_library(client, predictor, method, **fields):
    """Assert that `client` and `predictor` give the same prediction for `method` with `fields`."""
    expected = getattr(predictor, method)(**fields, deadline_ms=None)
    assert client.call(method, **fields, deadline_ms=None) == to_json(expected)


def test_the_request_fields_are_the_released_ones():
    """The fields are derived from Python signatures, so renaming a parameter must not go unnoticed."""
    search_fields = "text history topic language deadline_ms"
    expected_fields = {
        "predict": f"{search_fields} limit taps after exclude corrections keys phrases",
        "phrases": f"{search_fields} limit taps after exclude corrections keys",
        "letters": search_fields,
        "rank": f"{search_fields} candidates",
        "learn": "text history message_id language",
        "teach": "text shortcut",
        "forget": "word language",
        "set": "filter learning",
        "list": "language",
        "import": "profile text speaker column language",
        "block": "word language",
        **dict.fromkeys(["allow", "unlist"], "word"),
        **dict.fromkeys(["info", "reset", "export", "clear"], ""),
    }
    assert {name: set(method.request_type.model_fields) for name, method in METHODS.items()} == {
        name: {"session", *fields.split()} for name, fields in expected_fields.items()
    }


def test_responses_equal_the_python_results(client, predictor):
    prediction = predictor.predict(TEXT, deadline_ms=None)
    assert client.call("predict", text=TEXT, session="a", deadline_ms=None) == to_json(prediction)
    assert_matches_library(client, predictor, "phrases", text="I would ", limit=2)
    letters = predictor.letters(TEXT, deadline_ms=None)
    assert client.call("letters", text=TEXT, deadline_ms=None) == {"letters": letters}
    rank_fields = {"text": "Open the ", "candidates": ["of", "door"], "deadline_ms": None}
    assert client.call("rank", **rank_fields) == {
        "suggestions": [*map(to_json, predictor.rank(**rank_fields))]
    }


def test_predict_options_are_passed_to_the_search(client, predictor):
    assert predict_words(client, TEXT, limit=1) == ["window"]
    assert "window" not in predict_words(client, TEXT, exclude=["window"])
    text_with_typo = "Could you close the wimd"
    assert "window" in predict_words(client, text_with_typo)
    assert "window" not in predict_words(client, text_with_typo, corrections=False)
    keys = {letter: (index % 7, index // 7) for index, letter in enumerate("abcdefghijklmnopqrstuvwxyz")}
    assert_matches_library(client, predictor, "predict", text=text_with_typo, keys=keys)
    for expected_word, z_position in {"bag": (0, 1), "bug": (9, 1)}.items():
        keys = {"a": (0, 0), "u": (9, 0), "z": z_position}
        assert predict_words(client, "There is a bzg", keys=keys, exclude=["big"])[0] == expected_word
    assert client.call("reset") == {"ok": True}
    assert client.call("predict", text=TEXT, deadline_ms=0)["timed_out"]
    assert not client.call("predict", text=TEXT, deadline_ms=None)["timed_out"]


def test_phrases_options_are_passed_to_the_search(client, predictor):
    options = {"exclude": ["like"], "corrections": False, "keys": {"l": (0, 0)}}
    assert_matches_library(client, predictor, "phrases", text="I would l", **options)


@pytest.mark.parametrize(("method", "options"), [("predict", {"phrases": True}), ("phrases", {})])
def test_history_and_topic_are_passed_to_the_search(client, predictor, method, options):
    history = [{"speaker": "partner", "text": "Tea or coffee?"}]
    assert_matches_library(client, predictor, method, text="", history=history, topic="Breakfast", **options)


def test_taps_and_after_are_passed_to_the_search(client, predictor):
    taps = ["mno", {"d": 0.7, "s": 0.3}, [8.2, 0]]
    assert_matches_library(client, predictor, "predict", text=TEXT, taps=taps, after="w now")


def test_the_key_count_is_validated_before_the_key_positions(client):
    invalid_keys = dict.fromkeys(map(str, range(300)), 0)
    assert "at most 256" in client.call("predict", text="", keys=invalid_keys)["error"]


def test_a_learned_name_is_suggested_in_every_session_until_forgotten(client):
    for _ in range(2):
        client.call("learn", text="Please ring Quenneth after lunch.", session="one")
    assert "Quenneth" in predict_words(client, "Tell Quen", session="two")
    assert client.call("list")["words"]["Quenneth"] == 2
    client.call("forget", word="quenneth")
    assert "Quenneth" not in predict_words(client, "Tell Quen", session="two")


def test_blocked_and_allowed_words_are_listed_and_unlist_removes_them(client):
    client.call("block", word="window")
    client.call("allow", word="zorbling")
    listing = client.call("list")
    assert (listing["blocked"], listing["allowed"]) == (["window"], ["zorbling"])
    assert "window" not in predict_words(client, TEXT)
    client.call("unlist", word="window")
    assert "window" in predict_words(client, TEXT)


def test_importing_a_document_or_an_export_is_idempotent(client):
    for _ in range(2):
        assert client.call("import", text="Quenneth made soup.\nQuenneth is late.") == {"ok": True}
    listing, export = client.call("list"), client.call("export")
    assert listing["words"]["Quenneth"] == 2
    client.call("clear")
    assert client.call("list")["words"] == {}
    for _ in range(2):
        assert client.call("import", **export) == {"ok": True}
    assert client.call("list") == listing


@pytest.mark.parametrize(
    "text",
    ["", "half an emoji \ud83d", "\0<|endoftext|>", "many words " * 100_000],
    ids=["empty", "lone surrogate", "special token", "long"],
)
def test_any_text_gets_a_prediction(client, text):
    assert "suggestions" in client.call("predict", text=text)


@pytest.mark.parametrize(
    ("method", "fields", "expected_substring"),
    [
        ("predict", {}, "text"),
        ("predict", {"text": ["secret"]}, "text"),
        ("predict", {"text": "secret", "limit": 33}, "limit"),
        ("predict", {"text": "secret", "limit": True}, "limit"),
        ("predict", {"text": "secret", "deadline_ms": float("nan")}, "deadline_ms"),
        ("predict", {"text": "", "keys": {"secret": "secret"}}, "keys"),
        ("predict", {"text": "", "secret": 1}, "unknown field"),
        ("rank", {"text": "", "candidates": ["secret"] * 65}, "candidates"),
        ("block", {"word": "secret" * 30}, "word"),
        ("import", {}, "either"),
        ("import", {"profile": {"secret": "secret"}}, "profile"),
    ],
)
def test_an_error_names_its_cause_and_does_not_quote_the_request(client, method, fields, expected_substring):
    response = client.call(method, **fields)
    assert response["code"] == "invalid_input"
    assert expected_substring in response["error"]
    assert "secret" not in response["error"]
