import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from predictor.text.normalization import (
    decompose_word,
    extract_words,
    normalize_whitespace,
    normalize_word,
    strip_diacritics,
)


@pytest.mark.parametrize("spelling", ["Zoë's", "ZOË’S", "zoe\u0308ʼs", "Zoë´s", "zoë`s"])
def test_spelling_variants_have_one_normalized_form(spelling):
    assert normalize_word(spelling) == "zoë's"
    assert decompose_word(spelling) == "zoe\u0308's"
    assert strip_diacritics(spelling) == "zoes"


def test_apostrophe_changes_the_normalized_word_but_not_the_match_key():
    assert normalize_word("we're") != normalize_word("were")
    assert strip_diacritics("we're") == strip_diacritics("were")


def test_strip_diacritics_removes_overlays_but_not_indic_vowel_signs():
    assert strip_diacritics("Søren") == "soren"
    assert strip_diacritics("किताब") == "किताब"


@settings(derandomize=True, database=None, deadline=None)
@given(*[st.text("aEéÉßΣςøİ'’한\u0301\u0308")] * 2)
def test_decompose_word_distributes_over_concatenation(left, right):
    assert decompose_word(left + right) == decompose_word(left) + decompose_word(right)


def test_extract_words_keeps_only_inner_apostrophes():
    assert extract_words("'Twas Ann’s well-fed cat—isn't it?🙂yes") == [
        "Twas",
        "Ann’s",
        "well",
        "fed",
        "cat",
        "isn't",
        "it",
        "yes",
    ]


@pytest.mark.parametrize(
    "code",
    [
        "ann@mail.org",
        "@ann",
        "#tag",
        "https://a.org/b",
        "shop.com",
        "~/notes",
        r"C:\Users",
        "4th",
        "abc123",
        "a_b",
    ],
)
def test_extract_words_skips_code(code):
    assert extract_words(f"try {code} now") == ["try", "now"]


def test_long_runs_of_combining_marks_are_truncated():
    """Unicode normalization takes quadratic time in the length of a run of combining marks."""
    text = "x" + "\u0316\u0301" * 500
    assert len(normalize_whitespace(text)) < 40
    assert len(normalize_word(text)) < 40
    assert len(normalize_whitespace(text.replace("\u0301", "\u0301\u200b"))) < 40
    assert normalize_word("ệ̄") == "ệ̄"
