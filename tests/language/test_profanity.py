import pytest

from predictor.language.language import load_language

is_allowed = load_language().profanity_filter.is_allowed


@pytest.mark.parametrize(
    "word", ["retard", "retarded", "wetback's", "trannies", "negroes", "gypping", "cripples"]
)
def test_slurs_are_always_blocked(word):
    assert not is_allowed(word, len(word))


@pytest.mark.parametrize("word", ["shit", "fucking", "bitches", "bastard's", "porn", "orgies", "suicide"])
def test_swearing_sex_and_self_harm_need_three_letters(word):
    assert [is_allowed(word, letter_count) for letter_count in range(5)] == [False, False, False, True, True]


def test_words_for_the_body_care_and_abuse_are_always_allowed():
    words = "penis vagina anus breast nipple testicles poo pee rape raped molested abuse gay spasticity"
    assert [word for word in words.split() if not is_allowed(word, 0, level="child")] == []


def test_child_level_allows_distress_words_but_blocks_swearing_and_sex():
    words = ["suicidal", "overdose", "sexually", "shit", "porn", "sexy"]
    assert [word for word in words if is_allowed(word, 4, level="child")] == words[:3]


def test_off_level_allows_every_word():
    assert all(is_allowed(word, 0, level="off") for word in ("retard", "shit", "porn", "suicide"))


@pytest.mark.parametrize(
    ("phrase", "is_sensitive"),
    [
        ("might hang myself", True),
        ("going to hurt myself", True),
        ("i hurt myself", False),
        ("myself", False),
    ],
)
def test_last_word_of_a_sensitive_phrase_needs_three_letters(phrase, is_sensitive):
    *preceding_words, word = phrase.split()
    assert (is_allowed(word, 0, preceding_words), is_allowed(word, 3, preceding_words)) == (
        not is_sensitive,
        True,
    )


def test_words_that_contain_a_listed_word_are_allowed():
    words = "assist assess class cocktail title spices spicy japes japan raccoon retardant cumin pakistan"
    assert [word for word in words.split() if not is_allowed(word, 0)] == []


@pytest.mark.parametrize(
    ("word", "expected", "unrelated"),
    [
        ("hate", "hates hated hating", "hat hatred"),
        ("ugly", "uglier ugliest", "ugliness"),
        ("fat", "fats fatter fattest", "fated father"),
        ("die", "dies died dying", "diet"),
        ("nurse", "nurses nurse's nursed nursing", "nursery"),
        ("car", "cars car's", "cared caring carer cares"),
        ("corn", "corns", "corner"),
        ("see", "sees", "seed"),
        ("us", "us", "uses used using"),
    ],
)
def test_generate_forms_excludes_unrelated_words_with_the_same_prefix(word, expected, unrelated):
    english = load_language()
    forms = english.inflections.generate_forms(word, english.dictionary)
    assert forms >= set(expected.split())
    assert forms.isdisjoint(unrelated.split())
