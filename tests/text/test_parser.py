from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from predictor.language.language import load_language
from predictor.text.parser import (
    CONTEXT_SLACK_CHARACTERS,
    CONTEXT_STRIDE_CHARACTERS,
    CONTEXT_WINDOW_CHARACTERS,
    parse_input,
    truncate_text,
)

ENGLISH = load_language().orthography


def parse_english(text):
    return parse_input(text, ENGLISH)


@pytest.mark.parametrize(
    ("text", "context", "has_leading_space", "prefix", "space_before"),
    [
        ("", "", False, "", False),
        ("  Go", "", False, "Go", False),
        ("Pass \t the\u00a0 sa", "Pass the", True, "sa", False),
        ("Yes \r\n\r\n  an", "Yes\n", False, "an", False),
        ("They couldn’", "They", True, "couldn’", False),
        ("It’s a re\u0301", "It's a", True, "re\u0301", False),
        ("My mother-in-l", "My mother-in-", False, "l", False),
        ("a 20-min", "a 20-", False, "min", False),
        ("tea and/o", "tea and/", False, "o", False),
        ("He wrote 'goo", "He wrote", True, "goo", False),
        ('He wrote ("', "He wrote", True, "", False),
        ("He wrote ‘goo", "He wrote", True, "goo", False),
        ('He wrote "go"', 'He wrote "go"', True, "", True),
        ("He wrote 'go'", "He wrote 'go'", True, "", True),
        ("He wrote ‘it’s gone’", "He wrote 'it's gone'", True, "", True),
        ("He wrote 'I didn'", "He wrote 'I", True, "didn'", False),
        ("He wrote 'go' on Jo'", "He wrote 'go' on", True, "Jo'", False),
        ("At the neighbours’", "At the neighbours'", True, "", True),
        ("Ask the boss'", "Ask the", True, "boss'", False),
        ("Come here.qui", "Come here.", True, "qui", True),
        ("Open the wind9w", "Open the", True, "wind9w", False),
        ("It is g00d", "It is", True, "g00d", False),
        ("Say (7nder", "Say", True, "7nder", False),
        ("Lovely.", "Lovely.", True, "", True),
        ("Lovely.W", "Lovely.", True, "W", True),
        ("Right,", "Right,", True, "", True),
        ("Oh :(", "Oh :(", True, "", True),
        ("Nice👍🏽", "Nice👍🏽", True, "", True),
        ("At 9 p.m.", "At 9 p.m.", True, "", True),
        ("\x1b[31mRed\x1b[0m sk", "Red", True, "sk", False),
        ("Is it 9?", "Is it 9?", True, "", True),
        ("\ufeffA\x00 b\ud800 c", "A b", True, "c", False),
    ],
)
def test_text_is_split_into_normalized_context_and_prefix(
    text, context, has_leading_space, prefix, space_before
):
    parsed = parse_english(text)
    assert (parsed.context, parsed.has_leading_space, parsed.prefix) == (context, has_leading_space, prefix)
    assert parsed.space_before is space_before
    assert not parsed.is_non_word


@pytest.mark.parametrize(
    "tail",
    [
        "jo@",
        "jo@ma",
        "@jo",
        "https://ne",
        "www.",
        "news.co",
        "notes.tx",
        "mary.smi",
        "my.own.si",
        "e.g",
        "2nd",
        "mp3",
        "B12",
        "abc123",
        "jo@h0me",
        "/usr/lo",
        "45",
        "3.",
        "10:",
        "2n",
        "£",
        "x" * 49,
    ],
)
def test_cursor_inside_code_is_a_non_word(tail):
    assert parse_english(f"Try {tail}").is_non_word
    assert not parse_english(f"Try {tail} an").is_non_word


@pytest.mark.parametrize(
    "text", ["", "Done. ", "Done!", "Why? 🙂 ", "Hi\n", 'He said "go." ', "So am I. ", "Ok. (", "No. "]
)
def test_sentence_start_is_detected(text):
    assert parse_english(text).is_sentence_start


@pytest.mark.parametrize(
    "text", ["Ask Mrs. ", "fruit, e.g. ", "Ask J. ", "Well... ", "Yes, ", '"Why?" ', "Hi 🙂 "]
)
def test_ambiguous_punctuation_does_not_start_a_sentence(text):
    assert not parse_english(text).is_sentence_start


def test_full_stop_after_a_unit_does_not_start_a_sentence():
    assert not any(
        parse_english(f"Take {dose}. ").is_sentence_start for dose in ("5 mg", "5mg", "a tsp", "4 in")
    )
    assert all(parse_english(text).is_sentence_start for text in ("Come in. ", "I was 1st. "))


@pytest.mark.parametrize("text", ["NASA ", "Yes.\nADHD ", "NDIS f"])
def test_single_acronym_is_not_all_caps(text):
    assert not parse_english(text).is_all_caps
    assert text.startswith(parse_english(text).context)


@pytest.mark.parametrize("text", ["WH", "COME ", "I AM C", "Now COME HERE ", "STOP IT.\n", "I'M"])
def test_all_caps_is_detected(text):
    assert parse_english(text).is_all_caps


@pytest.mark.parametrize(
    "text", ["W", "I ", "OK ", "OK I ", "Put on BBC TV ", "Ask NASA ", "COME HERE pl", "GO NOW and "]
)
def test_acronyms_and_finished_uppercase_runs_are_not_all_caps(text):
    assert not parse_english(text).is_all_caps


def test_all_caps_context_is_converted_to_sentence_case():
    assert parse_english("I'M COLD. CAN I SEE THE TV N").context == "I'm cold. Can I see the TV"
    assert parse_english("NASA sent a ").context == "NASA sent a"


def test_context_words_exclude_code_and_the_prefix():
    assert parse_english("Tell Orsolya at o@mail.org to co").context_words == ("Tell", "Orsolya", "at", "to")


def test_context_window_is_bounded_sentence_aligned_and_moves_once_per_stride():
    text = "".join(f"Note {n} is about the garden. " for n in range(100))
    contexts = [parse_english(text[: end + 1]).context for end in range(800, len(text)) if text[end] == " "]
    assert all(
        CONTEXT_WINDOW_CHARACTERS - 1
        <= len(context)
        <= CONTEXT_WINDOW_CHARACTERS + CONTEXT_STRIDE_CHARACTERS + CONTEXT_SLACK_CHARACTERS
        for context in contexts
    )
    assert all(context.startswith("Note") for context in contexts)
    assert (
        sum(not new.startswith(old) for old, new in pairwise(contexts))
        <= len(text) // CONTEXT_STRIDE_CHARACTERS
    )


@pytest.mark.parametrize("repeated_text", ["Note this. ", "and so on ", "x"])
def test_truncated_text_parses_like_the_whole_text(repeated_text):
    text = repeated_text * 3000
    for end in range(0, 3000, 7):
        whole_text = text[:end] + "a" * (end % 200)
        assert parse_english(truncate_text(whole_text)) == parse_english(whole_text)
    assert len(truncate_text(text)) < 2000


def test_only_the_tail_of_a_long_text_is_parsed():
    tail = "The kettle is on. " * 50 + "Sh"
    assert parse_english("x" * CONTEXT_STRIDE_CHARACTERS * 4000 + tail) == parse_english(
        "y" * CONTEXT_STRIDE_CHARACTERS + tail
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.text(st.characters(exclude_categories=()) | st.sampled_from(" \n\r.'’\"(-AbI\u0301\ud800")))
def test_arbitrary_text_is_parsed(text):
    parsed = parse_english(text)
    assert text.endswith(parsed.prefix)
    assert parsed.context.encode().decode() == parsed.context.strip(" ")
    assert not any(whitespace in parsed.context for whitespace in ("  ", "\n\n", " \n", "\n ", "\r"))
    assert ENGLISH.apply_case("word", parsed.case_style).lower() == "word"
