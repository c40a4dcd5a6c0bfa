"""Interactions between the profile, conversation context, taps and cursor position, on the real model."""

from functools import partial

import pytest

from predictor import InputError, Predictor


@pytest.fixture(scope="module")
def personalized_predictor(model):
    """A predictor with one learned message, several taught entries and a shortcut."""
    predictor = Predictor(model)
    predictor.learn("I am fond of Zubrana and it shows")
    for entry in ("Burry Port", "07700 900123", "jo.bloggs@example.com", "My bank PIN is 9911."):
        predictor.teach(entry)
    predictor.teach("Be right back.", "brb")
    return predictor


@pytest.fixture(scope="module")
def predict(personalized_predictor):
    """`Predictor.predict` with no deadline, so that CPU load cannot change a result."""
    return partial(personalized_predictor.predict, deadline_ms=None)


@pytest.mark.parametrize("topic", ["Breakfast at the care home", "football"])
def test_topic_without_text_predicts_message_start_not_header_field(predict, topic):
    words = predict("", topic=topic).words
    assert "I" in words
    assert not {"Topic", "Subject", "Tags", "Date"} & set(words)


def test_newline_in_text_does_not_predict_speaker_label(predict):
    words = predict("Yes.\n", history=[{"speaker": "partner", "text": "Are you well?"}]).words
    assert "I" in words
    assert not {"A", "B"} & set(words)


@pytest.mark.parametrize(
    ("text", "taps", "is_suggested"),
    [
        ("Tell zu", None, True),
        ("Tell xu", None, False),
        ("Tell zy", None, False),
        ("Tell zuvra", None, True),
        ("Tell ", ["stuvwxyz"] * 2, False),
        ("Tell ", ["stuvwxyz", "stuvwxyz", "abcde", "nopqr", "abcde"], True),
    ],
)
def test_word_learned_once_requires_sufficient_key_events(predict, text, taps, is_suggested):
    assert ("Zubrana" in predict(text, taps=taps).words) is is_suggested


@pytest.mark.parametrize(
    ("text", "after", "expected"),
    [
        ("Ring 077", "00 900123.", "Ring 07700 900123."),
        ("Ring 077", "1.", "Ring 07700 900123."),
        ("jo.b", "logs@example.com, then", "jo.bloggs@example.com, then"),
        ("I live in Burr", "y Port now", "I live in Burry Port now"),
    ],
)
def test_taught_entry_inserted_mid_word_does_not_duplicate_suffix(predict, text, after, expected):
    result = predict(text, after=after)
    assert text.removesuffix(result.prefix) + result.words[0] + after.removeprefix(result.suffix) == expected


def test_exclude_removes_taught_entries_that_start_with_the_word(predict):
    assert predict("brb").words[0] == "Be right back."
    assert "Be right back." not in predict("brb", exclude=["be"]).words


def test_taught_secret_is_not_suggested_for_short_prefix(personalized_predictor):
    is_suggested = [
        "9911" in "".join(personalized_predictor.phrases(text, deadline_ms=None).words)
        for text in ("My b", "My ban", "My bank PIN ")
    ]
    assert is_suggested == [False, True, True]


def test_teach_all_rejects_single_string(personalized_predictor):
    with pytest.raises(InputError, match="list"):
        personalized_predictor.profile.teach_all("hello")
