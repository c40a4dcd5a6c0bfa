"""Casing, elisions, inverted marks, quotes and ordinals, as each language.toml configures them."""

import tomllib

import pytest

from predictor.language.language import DATA_DIRECTORY, load_language
from predictor.results import Prediction
from predictor.text.orthography import Orthography
from predictor.text.parser import parse_input


def parse_in_language(code, text):
    """Parse `text` with the orthography of the language `code`, without building its dictionary."""
    config = tomllib.loads((DATA_DIRECTORY / code / "language.toml").read_text(encoding="utf-8"))
    return parse_input(text, Orthography(lambda word: None, **config["orthography"]))


@pytest.mark.parametrize(
    ("text", "spelling", "expected"),
    [
        ("So ", "i", "I"),
        ("So ", "i'll", "I'll"),
        ("So ", "it", "it"),
        ("So ", "can i go", "can I go"),
        ("To par", "Paris", "Paris"),
        ("Yes. wh", "where", "Where"),
        ("", "see Ann soon", "See Ann soon"),
        ("", "iPad", "iPad"),
        ("", "élan", "Élan"),
        ("Ask R", "rose", "Rose"),
        ("Ask O'B", "o'brien", "O'Brien"),
        ("Ask Eose", "rose", "Rose"),
        ("COME HE", "here now", "HERE NOW"),
        ("Two DV", "DVDs", "DVDs"),
        ("It’s fine, I do", "don't", "don’t"),
        ("It’s fine, I don'", "don't", "don't"),
        ("A ‘quote’ I do", "don't", "don't"),
    ],
)
def test_apply_case_adds_capitals_and_the_users_apostrophe(text, spelling, expected):
    orthography = load_language().orthography
    assert orthography.apply_case(spelling, parse_input(text, orthography).case_style) == expected


@pytest.mark.parametrize(
    ("text", "context", "prefix", "context_words"),
    [
        ("de l'e", "de l'", "e", ("de", "l'")),
        ("de l’", "de l'", "", ("de", "l'")),
        ("Jusqu'", "Jusqu'", "", ("Jusqu'",)),
        ("l'un qu'j'a", "l'un qu'j'", "a", ("l'", "un", "qu'", "j'")),
    ],
)
def test_prefix_starts_after_an_elision(text, context, prefix, context_words):
    parsed = parse_in_language("fr", text)
    assert (parsed.context, parsed.prefix, parsed.context_words) == (context, prefix, context_words)
    assert not (parsed.has_leading_space or parsed.space_before or parsed.is_sentence_start)


@pytest.mark.parametrize(("code", "text"), [("fr", "aujourd'h"), ("en", "l'e"), ("de", "geht'")])
def test_apostrophe_outside_an_elision_stays_in_the_prefix(code, text):
    assert parse_in_language(code, text).prefix == text


@pytest.mark.parametrize(("suggestion", "expected"), [("l'", "de l'"), ("l’", "de l’"), ("la", "de la ")])
def test_no_space_is_inserted_after_an_elision(suggestion, expected):
    assert Prediction((), "l", False, exact=True, timed_out=False).insert("de l", suggestion) == expected


def test_inverted_mark_stays_in_the_context():
    parsed = parse_in_language("es", 'Oye, "¿qu')
    assert (parsed.context, parsed.has_leading_space, parsed.space_before) == ("Oye, ¿", False, False)


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("es", "¿", True),
        ("es", "Vale. ¡", True),
        ("es", "Oye, ¿", False),
        ("es", "Vino la Sra. ", False),
        ("fr", "Tu viens ? ", True),
        ("fr", "Tu viens\u202f?", True),
        ("fr", "« Tu viens ? » ", False),
        ("fr", "Tu viens ? « ", True),
        ("de", "Am 3. ", False),
        ("de", "Das war 1999. ", True),
        ("de", "Obst, z. B. ", False),
        ("de", "„Kommst du?“ ", False),
        ("de", "Ja? »", True),
    ],
)
def test_sentence_start_follows_each_languages_rules(code, text, expected):
    assert parse_in_language(code, text).is_sentence_start == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("Sie rief „", False), ("Sie rief „Halt“", True), ("Da: »", False)]
)
def test_german_opening_and_closing_quotes_determine_space_before(text, expected):
    assert parse_in_language("de", text).space_before == expected
