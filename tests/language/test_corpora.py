"""The contents of the Spanish, French and German dictionaries, which are slow to build."""

import pytest

from predictor.language.language import (
    load_language,
)
from predictor.text.normalization import normalize_word


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (
            "es",
            "quiero estoy qué que sí año pingüino ayudarme dámelo podés país ministerio España Madrid",
        ),
        ("fr", "je très où cœur œuf Noël maïs l' qu' jusqu' aujourd'hui quelqu'un mars français France"),
        ("de", "ich über fleißig dass muss Straße Haus Zeit Rollstuhl Mädchen Öl essen morgen geht's"),
    ],
)
def test_dictionary_has_correct_diacritics_and_case(code, words):
    assert [
        load_language(code).dictionary.get_spelling(normalize_word(word)) for word in words.split()
    ] == words.split()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("es", "tambien aqui despues dia http q xd"),
        ("fr", "etre meme tres deja coeur ca cest l qu jusqu"),
        ("de", "fur ueber nich vllt gehts"),
    ],
)
def test_dictionary_excludes_misspellings_and_fragments(code, words):
    assert [word for word in words.split() if word in load_language(code).dictionary] == []


@pytest.mark.parametrize("code", ["de", "es", "fr"])
def test_dictionary_excludes_common_english_words(code):
    english_words = (
        "the and you with what that this have are is of to it for they would please thanks because people"
    )
    assert [word for word in english_words.split() if word in load_language(code).dictionary] == []
