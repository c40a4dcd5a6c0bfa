"""A profile's contribution to one search: the prompt's primer, additive biases and multi-word candidates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from sqlite3 import Connection
from typing import Self

from predictor.language.lexicon import Lexicon
from predictor.language.profanity import MAX_PHRASE_CONTEXT_WORDS
from predictor.profile.classification import SpellingCounts, classify_oov_word
from predictor.profile.entries import ProfileEntry, find_entries
from predictor.profile.key_filter import KEY_CONDITION, KeyFilter
from predictor.profile.schema import SENTENCE_START
from predictor.profile.user_lexicon import (
    MIN_SINGLETON_PREFIX_LETTERS,
    UserLexicon,
    UserWords,
)
from predictor.spelling.error_model import is_misspelling
from predictor.spelling.key_events import KeyEvent
from predictor.text.normalization import (
    make_sort_key,
    normalize_apostrophes,
    normalize_word,
    strip_diacritics,
)
from predictor.text.parser import ParsedInput

# Biases: see `_compute_biases` for the formula.
MAX_BIASED_WORD_COUNT = 8  # for each of its three terms
BIAS_ROW_LIMIT = 64  # the rows that are read to find that many allowed words
USER_WORD_WEIGHT = 0.001  # the model cannot be expected to predict a user word at all
UNIGRAM_WEIGHT = 0.02
MIN_UNIGRAM_TOTAL_COUNT = 200  # keeps the first few messages from outweighing the model
BIGRAM_WEIGHT = 0.2
BIGRAM_SMOOTHING_COUNT = 3  # keeps two occurrences from being treated as a rule


POSSESSIVE_PROBABILITY = 0.9  # that an apostrophe after a name starts its possessive

# Indexed by the length of the typed match key, up to two. A short key matches many rows, so it scans an index
# in order of count. A singleton has no bigram bias, and no unigram bias until two letters are typed.
_UNIGRAM_QUERIES = [
    f"SELECT word, times FROM words {condition} ORDER BY times DESC, key, word LIMIT {BIAS_ROW_LIMIT}"
    for condition in (
        "INDEXED BY words_by_use WHERE messages > 1 AND key GLOB :glob",
        "INDEXED BY words_by_initial WHERE messages > 1 AND substr(key, 1, 1) = :key AND key GLOB :glob",
        f"WHERE {KEY_CONDITION}",
    )
]
_BIGRAM_QUERIES = [
    f"""SELECT word, times - 1 FROM pairs {condition} previous = :previous AND messages > 1
    ORDER BY times DESC, key, word LIMIT {BIAS_ROW_LIMIT}"""
    for condition in ("INDEXED BY pairs_by_use WHERE key GLOB :glob AND", f"WHERE {KEY_CONDITION} AND")
]


@dataclass(frozen=True)
class Personalization:
    """Everything that one search reads from a profile. A `word` is always a normalized word."""

    primer_sentences: tuple[str, ...]  # the user's sentences for the model's prompt
    keywords: tuple[str, ...]  # the user's most distinctive words, for the prompt, in the user's spelling
    user_words: Lexicon  # the user's out-of-vocabulary words that may be suggested at this cursor
    biases: Mapping[str, float]  # word -> additive bias, on the scale of the model's probabilities
    entries: Sequence[ProfileEntry]  # the entries that match the text before the cursor
    _lexicon: UserLexicon
    _weighted_user_words: UserWords
    _previous_words: Sequence[str]  # the last few words of the current sentence

    @classmethod
    def from_profile(
        cls,
        parsed: ParsedInput,
        taps: Sequence[KeyEvent],
        lexicon: UserLexicon,
        connection: Connection | None,
    ) -> Self:
        """Build the personalization of `parsed` and `taps`. Biases and entries need a `connection`."""
        key_filter = KeyFilter(strip_diacritics(parsed.prefix), taps)
        context_words = () if parsed.is_sentence_start else parsed.context_words[-MAX_PHRASE_CONTEXT_WORDS:]
        previous_words = [normalize_word(word) for word in context_words]
        user_words = lexicon.get_user_words(key_filter.letter_count)
        biases, entries = {}, []
        if connection:
            previous_word = previous_words[-1] if previous_words else SENTENCE_START
            biases = _compute_biases(connection, lexicon, previous_word, key_filter)
            entries = find_entries(connection, lexicon, parsed, taps)
        entries += _complete_possessive(parsed, lexicon, user_words.lexicon)
        return cls(
            lexicon.primer_sentences,
            lexicon.keywords,
            user_words.lexicon,
            biases,
            entries,
            lexicon,
            user_words,
            previous_words,
        )

    def get_user_word_bias(self, word: str) -> float:
        """Return the bias of a `word` in `user_words`, which `biases` omits if a typo or tap matches it."""
        return USER_WORD_WEIGHT * self._weighted_user_words.weighted_words[word][0]

    def is_singleton(self, word: str) -> bool:
        """Return whether a `word` in `user_words` occurred in only one message, so that it needs a prefix."""
        return word not in self._lexicon.get_user_words(0).weighted_words

    def is_allowed(self, word: str, letter_count: int) -> bool:
        """Return whether the blocklist and filter allow `word` here, with `letter_count` letters typed."""
        return self._lexicon.is_allowed(word, letter_count, self._previous_words)

    @property
    def has_restrictions(self) -> bool:
        """Whether the blocklist or the filter can hide any word."""
        snapshot = self._lexicon.snapshot
        return bool(snapshot.blocks) or snapshot.settings.filter != "off"

    def allows_context_word(self, spelling: str) -> bool:
        """Return whether `spelling`, an out-of-vocabulary word in the request, may be suggested.

        No list has every misspelt swear word, so the child filter accepts only what learning would accept.
        """
        if self._lexicon.snapshot.settings.filter != "child":
            return True
        language, counts = (
            self._lexicon.language,
            SpellingCounts(spelling, total_count=2, informative_count=2),
        )
        oov_word = classify_oov_word(
            normalize_word(spelling), [counts], 2, language, partial(is_misspelling, language)
        )
        return not oov_word.rejection_reason

    def get_preferred_case(self, word: str) -> str | None:
        """Return the user's capitalized spelling of `word`, or None if there is none."""
        return self._lexicon.get_preferred_case(word)


def _compute_biases(
    connection: Connection, lexicon: UserLexicon, previous_word: str, key_filter: KeyFilter
) -> dict[str, float]:
    """Return the additive biases of the top allowed words that pass `key_filter`.

    bias(word) = USER_WORD_WEIGHT * weight(word)
        + UNIGRAM_WEIGHT * count(word) / max(total count, MIN_UNIGRAM_TOTAL_COUNT)
        + BIGRAM_WEIGHT * (count(previous_word, word) - 1)
            / (count(previous_word) + BIGRAM_SMOOTHING_COUNT)
    """
    snapshot, parameters = lexicon.snapshot, key_filter.sql_parameters | {"previous": previous_word}
    key_prefix, letter_count = key_filter.prefix, key_filter.letter_count
    biases: dict[str, float] = {}

    def add_biases(query: str, scale: float, is_candidate: Callable[[str, int], bool]) -> None:
        rows = (
            (word, count)
            for word, count in connection.execute(query, parameters)
            if is_candidate(word, letter_count)
            and not lexicon.is_foreign(word)
            and lexicon.is_allowed(word, letter_count)
        )
        for word, count in islice(rows, MAX_BIASED_WORD_COUNT):
            biases[word] = biases.get(word, 0) + scale * count

    if letter_count:
        weights = lexicon.get_user_words(letter_count).find_top_k(key_filter, MAX_BIASED_WORD_COUNT)
        biases = {word: USER_WORD_WEIGHT * weight for word, weight in weights.items()}
    if snapshot.word_count:
        unigram_query = _UNIGRAM_QUERIES[min(len(key_prefix), MIN_SINGLETON_PREFIX_LETTERS)]
        unigram_scale = UNIGRAM_WEIGHT / max(snapshot.word_count, MIN_UNIGRAM_TOTAL_COUNT)
        add_biases(unigram_query, unigram_scale, lexicon.is_native_candidate)
        is_first_word = previous_word == SENTENCE_START
        previous_count = snapshot.sentence_count if is_first_word else _read_count(connection, previous_word)
        bigram_scale = BIGRAM_WEIGHT / (previous_count + BIGRAM_SMOOTHING_COUNT)
        add_biases(_BIGRAM_QUERIES[bool(key_prefix)], bigram_scale, lexicon.is_candidate)
    return biases


def _read_count(connection: Connection, word: str) -> int:
    """Return the unigram count of the normalized `word`, which is 0 if it has not been learned."""
    query = "SELECT times FROM words WHERE key = ? AND word = ?"
    return sum(count for (count,) in connection.execute(query, (strip_diacritics(word), word)))


def _complete_possessive(
    parsed: ParsedInput, lexicon: UserLexicon, user_words: Lexicon
) -> list[ProfileEntry]:
    """Return the possessive of the prefix, if that is a name and an apostrophe that no lexicon completes."""
    language, prefix = lexicon.language, normalize_apostrophes(parsed.prefix)
    suffix, name = language.inflections.possessive, prefix.removesuffix("'")
    if (
        parsed.is_non_word
        or name == prefix
        or not (suffix.startswith("'") and name[0].isupper() and name[1:])
    ):
        return []
    has_custom_lexicon = language.lexicon is not language.dictionary
    if has_custom_lexicon or not lexicon.is_allowed(normalize_word(name + suffix), len(name)):
        return []
    if any(
        range(*words.trie.find_range(make_sort_key(prefix))) for words in (language.dictionary, user_words)
    ):
        return []
    possessive = language.orthography.apply_case(name + suffix, parsed.case_style)
    return [ProfileEntry(possessive, POSSESSIVE_PROBABILITY)]
