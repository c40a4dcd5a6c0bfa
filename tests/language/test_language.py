"""Loading each language, and the consistency of its data files."""

import pytest

from predictor import InputError, PredictorError
from predictor.language import corpora
from predictor.language.language import (
    DATA_DIRECTORY,
    list_installed_languages,
    list_language_codes,
    load_language,
)
from predictor.spelling.key_events import build_layout
from predictor.text.normalization import decompose_word, normalize_word


@pytest.mark.parametrize("code", list_language_codes())
def test_dictionary_and_alphabet_cover_the_primer_and_layout(code):
    language = load_language(code)
    words = language.orthography.extract_words(language.primer)
    assert [word for word in words if normalize_word(word) not in language.dictionary] == []
    assert set("".join(words).lower()) <= {*language.alphabet, "'"}
    assert {key for key, *_ in build_layout(language.keyboard_rows)} <= set(
        map(decompose_word, language.alphabet)
    )


@pytest.mark.parametrize(
    ("code", "blocked", "sensitive", "unrestricted"),
    [
        ("es", "maricones sudaca", "mierda jodiendo follar suicidio", "negro folleto pene dolor caguama"),
        ("fr", "bougnoules pédé", "merdeuse connards porno suicide", "retard chien salopette dyke pénis"),
        (
            "de",
            "Negerin Kanaken",
            "Scheißwetter Arschloch Sexfilm",
            "dick Marsch Haarschnitt Tischlampen sechs",
        ),
    ],
)
def test_each_language_has_its_own_profanity_filter(code, blocked, sensitive, unrestricted):
    is_allowed = load_language(code).profanity_filter.is_allowed
    assert not any(is_allowed(word, 99) for word in normalize_word(blocked).split())
    assert all(is_allowed(word, 3) and not is_allowed(word, 2) for word in normalize_word(sensitive).split())
    assert all(is_allowed(word, 0, level="child") for word in normalize_word(unrestricted).split())


def test_child_level_blocks_a_compound_of_a_swear_word():
    assert not load_language("de").profanity_filter.is_allowed("scheisswetter", 99, level="child")


def test_missing_extra_error_names_the_install_command(monkeypatch):
    assert list_installed_languages() == ["de", "en", "es", "fr"]
    monkeypatch.setattr(corpora, "REQUIRED_PACKAGES", ("wordfreq", "not_installed"))
    assert list_installed_languages() == ["en"]
    with pytest.raises(PredictorError, match=r'pip install "\.\[languages\]"'):
        corpora.compute_cache_key(DATA_DIRECTORY / "es")


def test_unknown_code_error_lists_the_valid_codes():
    with pytest.raises(InputError, match="de, en, es, fr"):
        load_language("../en")
