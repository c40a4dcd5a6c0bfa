"""Taps, error correction and the text after the cursor, on the real model."""

import math

import pytest

from predictor import InputError

FOUR_KEYS = ["abcde", "fghijklm", "nopqr", "stuvwxyz"]


def encode_taps(word):
    """Return the taps that spell `word` on the four-key layout."""
    return [next(key for key in FOUR_KEYS if letter in key) for letter in word]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I love my dawter", "daughter"),
        ("She teaches siens", "science"),
        ("Call an ambyul", "ambulance"),
        ("We fed the jiraf", "giraffe"),
        ("Open the dddoooorrr", "door"),
        ("Pass the vlsnkrt", "blanket"),
        ("Open the wind9w", "window"),
        ("Close the qi", "window"),
        ("Somebody come and helpme", "help me"),
        ("Sorry, idontknow", "I don't know"),
        ("Put it on thetabl", "the table"),
        ("He is a wellknown", "well-known"),
        ("They took an xray", "X-ray"),
        ("COME ANDSEE", "AND SEE"),
    ],
)
def test_intended_word_ranks_first_as_correction(predict, text, expected):
    best = predict(text).suggestions[0]
    assert (best.text, best.corrected) == (expected, True)
    assert expected not in predict(text, corrections=False).words


def test_word_segmentation_respects_profanity_filter_exclude_and_blocklist(predictor):
    assert not any("shit" in word for word in predictor.predict("That is totalshit").words)
    assert "help me" not in predictor.predict("Somebody come and helpme", exclude=["Help me"]).words
    predictor.block("help")
    assert not any("help" in word.split() for word in predictor.predict("Somebody come and helpme").words)


@pytest.mark.parametrize(
    ("text", "taps", "expected"),
    [
        ("Please open the ", encode_taps("win"), "window"),
        ("Please open the Wi", encode_taps("n"), "Window"),
        ("Sorry, I ", encode_taps("dont"), "don't"),
        ("We met at the ", ["c", "ab", "fg", "éz"], "café"),
        ("Please open the ", [{"q": 6, "w": 3}, {"u": 0.5, "i": 0.4}, {"n": 1, "m": 0}], "window"),
        ("Please open the ", [(0.9, 0.7), [7.1, 0.8], (6.8, 2.1)], "window"),
    ],
)
def test_ambiguous_taps_match_without_correction(predict, text, taps, expected):
    result = predict(text, taps=taps)
    assert (expected, False) in [(item.text, item.corrected) for item in result.suggestions[:2]]
    assert (result.exact, result.prefix) == (True, text.rpartition(" ")[2])
    assert 0.5 < sum(item.probability for item in result.suggestions) <= 1.000001


def test_single_letter_taps_equal_typed_letters_but_include_the_complete_word(predict):
    from_text, from_taps = predict("Take me to the toi"), predict("Take me to the ", taps=list("toi"))
    assert from_text.words == from_taps.words
    assert predict("Thank ", taps=list("you")).words[0] == "you"


def test_tap_on_wrong_key_is_corrected(predict):
    best = predict("Please open the ", taps=encode_taps("windaw")).suggestions[0]
    assert (best.text, best.corrected) == ("window", True)


def test_points_use_coordinates_of_custom_keys(predict):
    keys = {"w": (50, 9), "d": (53, 9)}
    words = [predict("Open the ", 1, taps=[(x, 9)], keys=keys).words for x in (50.4, 52.5)]
    assert words == [["window"], ["door"]]


def test_swear_word_requires_ambiguous_tap_for_every_letter(predict):
    assert "shit" not in predict("Oh ", 32, taps=encode_taps("shi")).words
    assert "shit" in predict("Oh ", 32, taps=encode_taps("shit")).words


def test_taps_constrain_first_word_of_phrase(shared_predictor):
    result = shared_predictor.phrases("I would ", taps=encode_taps("li"), deadline_ms=None)
    assert result.words[0].startswith("like to")


@pytest.mark.parametrize(
    "taps",
    [
        "secret",
        [""],
        ["secret1"],
        [{"secret": 1}],
        [{"a": -1}],
        [{"a": 0}],
        [{"a": "1"}],
        [{"a": math.nan}],
        [{"a": 10**400}],
        [(1, 2, 3)],
        [(1, math.inf)],
        [("1", "2")],
        [None],
        ["a"] * 49,
    ],
)
def test_invalid_taps_are_rejected_without_quoting_input(predict, taps):
    with pytest.raises(InputError, match="taps") as error:
        predict("", taps=taps)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("keys", [[1], {"a": 1}, {"a": (0, "x")}, {"a": (0, math.nan)}, {1: (0, 0)}])
def test_invalid_keys_are_rejected(predict, keys):
    with pytest.raises(InputError, match="keys must map"):
        predict("", keys=keys)


def test_multi_letter_key_and_point_without_keys_are_rejected(predict):
    with pytest.raises(InputError, match="several letters in taps"):
        predict("", keys={"abc": (0, 0)})
    with pytest.raises(InputError, match="keys must not be empty"):
        predict("", taps=[(0, 0)], keys={})


@pytest.mark.parametrize(
    ("text", "taps", "after", "expected"),
    [
        ("Open the win", [], "dwo, please", "dwo"),
        ("No, I don", [], "’t know", "’t"),
        ("Say 'hel", [], "lo' now", "lo"),
        ("Open the ", ["vw"], "ndow", "ndow"),
        ("Open the ", [], "window", ""),
        ("Open the win", [], " now", ""),
    ],
)
def test_suffix_is_remainder_of_word_after_cursor(predict, text, taps, after, expected):
    assert predict(text, taps=taps, after=after).suffix == expected


def test_word_after_cursor_is_not_suggested(predict):
    assert "you" not in predict("Thank ", after=" You").words
    assert "you" in predict("Thank ", after=". You").words
    assert "like to" not in predict("I would li", after="ek to go", phrases=True).words
