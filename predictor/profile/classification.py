"""Classifies learned words by their spellings: as names, new words or typos, and by the user's capitals."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from predictor.language.language import Language
from predictor.language.lexicon import Lexicon
from predictor.spelling.error_model import MIN_MISSPELLING_FREQUENCY
from predictor.text.normalization import strip_diacritics

MAX_ACRONYM_LETTERS = 3  # a longer word in all caps may be an emphasized typo, as in "I DONT know"
# Nearly every first name sounds like some word. So a word that is capitalized only at the start of sentences
# is a typo only above this relative frequency, which typos of common words reach and most names do not.
MIN_CAPITALIZED_TYPO_FREQUENCY = 2e-6
MIN_RUN_ON_PART_LETTERS = 3  # shorter words are substrings of most names
MIN_CONFUSABLE_LETTERS = 5  # shorter names are often one edit apart

# Rejection reasons, as `Profile.listing` reports them.
MISSPELLING_REASON = "it looks like a misspelling"
SINGLETON_REASON = "it was said only once, and is not written like a name"

type MisspellingTest = Callable[[str, float], bool]  # `is_misspelling`, bound to one language


class SpellingCounts(NamedTuple):
    """The counts of one surface form of a word."""

    spelling: str
    total_count: int
    informative_count: int  # the occurrences in which the writer chose the case


class OovWord(NamedTuple):
    """The classification of a learned word that the lexicon lacks."""

    spelling: str
    is_repeated: bool  # it has occurred in more than one message
    rejection_reason: str | None  # None if it may be suggested


def classify_oov_word(
    word: str,
    spellings: Sequence[SpellingCounts],
    document_frequency: int,
    language: Language,
    is_misspelling: MisspellingTest,
) -> OovWord:
    """Choose the spelling of the OOV `word` from its `spellings`, and decide whether it may be suggested."""
    dictionary, is_repeated = language.dictionary, document_frequency > 1
    lowercase_count, capitalized = _summarize_case(spellings)
    if word in dictionary or not capitalized or capitalized.informative_count < lowercase_count:
        capitalized, spelling = None, max(spellings, key=lambda counts: counts.total_count).spelling.lower()
    else:
        spelling = capitalized.spelling
    is_emphasized = spelling.isupper() and len(spelling) > MAX_ACRONYM_LETTERS
    if capitalized and capitalized.informative_count and not is_emphasized:
        # A name is accepted however much it resembles another word, except for a day or a month.
        is_typo = _is_within_one_edit(word, language.calendar_words)
    elif not capitalized and not is_repeated:
        return OovWord(spelling, is_repeated, SINGLETON_REASON)
    else:
        # A run-on such as "Thankyou" that is repeated may be a real word that the dictionary lacks.
        is_run_on = not is_repeated and _is_run_on(word, dictionary)
        min_frequency = MIN_CAPITALIZED_TYPO_FREQUENCY if capitalized else MIN_MISSPELLING_FREQUENCY
        is_typo = word not in dictionary and (is_run_on or is_misspelling(word, min_frequency))
    return OovWord(spelling, is_repeated, MISSPELLING_REASON if is_typo else None)


def classify_words(
    rows: Iterable[tuple[str, int, str, int, int]], language: Language, is_misspelling: MisspellingTest
) -> tuple[dict[str, OovWord], dict[str, str]]:
    """Return the OOV words, and the capitalizations of lexicon words, in `rows`.

    Each row is (word, document frequency, spelling, count, case-informative count), grouped by word.
    A capitalization needs at least two case-informative occurrences, and more than the lowercase form has.
    """
    base_lexicon = language.lexicon or language.dictionary
    oov_words, capitalizations = {}, {}
    for (word, document_frequency), word_rows in groupby(rows, lambda row: row[:2]):
        spellings = [SpellingCounts(*row[2:]) for row in word_rows]
        if word not in base_lexicon:
            oov_words[word] = classify_oov_word(word, spellings, document_frequency, language, is_misspelling)
            continue
        lowercase_count, capitalized = _summarize_case(spellings)
        if capitalized and capitalized.informative_count > max(lowercase_count, 1):
            capitalizations[word] = capitalized.spelling
    return oov_words, capitalizations


def _summarize_case(spellings: Sequence[SpellingCounts]) -> tuple[int, SpellingCounts | None]:
    """Return the case-informative count of the lowercase `spellings`, and the top one with capitals."""
    lowercase = (form for form in spellings if form.spelling == form.spelling.lower())
    capitalized = (form for form in spellings if form.spelling != form.spelling.lower())
    best = max(
        capitalized, key=lambda form: (form.informative_count, form.total_count, form.spelling), default=None
    )
    return sum(form.informative_count for form in lowercase), best


def build_deletion_neighborhood(word: str) -> set[str]:
    """Return the match key of `word` and its one-letter deletions, or an empty set if the word is short.

    The neighbourhoods of two words intersect if the words are one edit apart (the symmetric delete method).
    """
    key = strip_diacritics(word)
    if len(key) < MIN_CONFUSABLE_LETTERS:
        return set()
    return {key, *(key[:index] + key[index + 1 :] for index in range(len(key)))}


def _is_within_one_edit(word: str, other_words: Sequence[str]) -> bool:
    neighborhood = build_deletion_neighborhood(word)
    similar_length_words = (other for other in other_words if abs(len(other) - len(word)) < 2)
    return any(neighborhood & build_deletion_neighborhood(other) for other in similar_length_words)


def _is_run_on(word: str, dictionary: Lexicon) -> bool:
    """Return whether `word` is two lowercase words of `dictionary` with the space between them omitted."""
    indexes = range(MIN_RUN_ON_PART_LETTERS, len(word) - MIN_RUN_ON_PART_LETTERS + 1)
    splits = ((word[:index], word[index:]) for index in indexes)
    return any(all(dictionary.get_spelling(part) == part for part in parts) for parts in splits)
