import pytest

from predictor.language import english
from predictor.language.language import DATA_DIRECTORY
from predictor.text.normalization import WORD_PATTERN, normalize_word


@pytest.fixture(scope="module")
def frequencies():
    return english.build_dictionary(DATA_DIRECTORY / "en")


@pytest.mark.parametrize(
    "words",
    [
        "flavor flavour neighbours apologised organisation theatre litres cancelled anaesthetic tyres mum's",
        "café fiancée cliché naïve purée résumé",
        "dreamt marvellous counselling leukaemia oedema paedophile",
        "I I'm won't they've o'clock sister's children's",
        "TV OK Dr Mrs etc lol meds Tuesday Paris iPad",
        "catheter hoist carer physio tracheostomy spasm paracetamol vulva incontinence",
    ],
)
def test_dictionary_contains_expected_spellings(frequencies, words):
    assert [word for word in words.split() if word not in frequencies] == []


@pytest.mark.parametrize(
    "words",
    [
        "th ing prev acc q s ll ve kl xvii",
        "dont thats im cant wont isnt",
        "teh recieve clustre sise humourous",
    ],
)
def test_dictionary_excludes_fragments_and_misspellings(frequencies, words):
    assert set(words.split()) & set(map(normalize_word, frequencies)) == set()


def test_each_word_has_one_spelling_and_a_frequency(frequencies):
    assert 100_000 < len(frequencies) == len(set(map(normalize_word, frequencies))) < 150_000
    assert all(WORD_PATTERN.fullmatch(word) and frequency > 0 for word, frequency in frequencies.items())
    assert frequencies["the"] > frequencies["water"] > frequencies["walrus"]


def test_cache_key_changes_with_everyday_txt(tmp_path):
    (tmp_path / "everyday.txt").write_text("word", encoding="utf-8")
    original_key = english.compute_cache_key(tmp_path)
    assert english.compute_cache_key(tmp_path) == original_key
    (tmp_path / "everyday.txt").write_text("more words", encoding="utf-8")
    assert english.compute_cache_key(tmp_path) != original_key
