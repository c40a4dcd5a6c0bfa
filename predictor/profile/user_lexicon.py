"""A profile interpreted in one language: which of its words may be suggested, and with what spelling.

Each learned word that is out of vocabulary (OOV), meaning absent from the language's lexicon, is classified
as a name, a new word or a typo. A singleton is a word that has occurred in only one message. All of this is
derived from the counts and never stored, so one profile serves any language and any lexicon.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Sequence
from functools import cache, partial
from heapq import nlargest
from itertools import filterfalse, islice
from sqlite3 import Connection
from typing import Self

from predictor.language.language import Language, load_all_filters, load_listed_words
from predictor.language.lexicon import Lexicon
from predictor.language.profanity import MAX_PHRASE_CONTEXT_WORDS, MIN_SENSITIVE_PREFIX_LETTERS
from predictor.profile.classification import (
    MISSPELLING_REASON,
    MisspellingTest,
    OovWord,
    build_deletion_neighborhood,
    classify_words,
)
from predictor.profile.key_filter import KeyFilter
from predictor.profile.redaction import SecretDetector, is_private
from predictor.profile.schema import ANY_LANGUAGE
from predictor.profile.snapshot import Snapshot
from predictor.spelling.error_model import build_misspelling_automaton
from predictor.text.normalization import normalize_apostrophes, normalize_word, strip_diacritics

MIN_SINGLETON_PREFIX_LETTERS = 2  # must be typed before a singleton is suggested

# The weights of user words, relative to 1 for a word that was repeated or taught.
SINGLETON_WEIGHT = 0.6
POSSESSIVE_WEIGHT = 0.1
# The total weight of each kind of word is capped, because few words of a long list are relevant at any time.
MAX_FULL_WEIGHT_LEARNED_COUNT = 20
MAX_FULL_WEIGHT_TAUGHT_COUNT = 100

MAX_PRIMER_SENTENCE_COUNT = 12  # more do not improve predictions
MAX_PRIMER_OOV_FRACTION = 0.3  # a sentence with more non-dictionary words is treated as another language's
MAX_KEYWORD_COUNT = 60  # each adds two tokens to every pass, and more add little
MIN_KEYWORD_COUNT = 20  # a shorter list would bias the model too strongly towards each of its words
KEYWORD_CANDIDATE_COUNT = 600  # the user's most frequent words
MIN_KEYWORD_RELATIVE_FREQUENCY = 5e-8  # assumed for a word that the dictionary lacks

# A learned word belongs to another language if less than this fraction of its messages are in this one.
MIN_LANGUAGE_FRACTION = 0.1
# The child filter hides an OOV word that is this likely as a misspelling of a hidden one: a phonetic
# spelling, a transposition or one omitted letter.
MIN_PROFANITY_MISSPELLING_WEIGHT = 0.03

# The rejection reasons of `Profile.listing`. Their wording is released.
BLOCKED_REASON = "it is blocked"
FILTERED_REASON = "the filter hides it"
FOREIGN_REASON = "it belongs to another language"

_SPELLINGS_QUERY = """SELECT word, messages, spelling, spellings.times, telling
    FROM words CROSS JOIN spellings USING (word)"""
_OTHER_LANGUAGE_QUERY = "SELECT 1 FROM word_languages WHERE language < :language OR language > :language"
_FOREIGN_WORDS_QUERY = f"""SELECT word FROM word_languages GROUP BY word
    HAVING max(is_common)
    AND sum(messages * (language = :language)) < {MIN_LANGUAGE_FRACTION} * sum(messages)"""
_KEYWORD_CANDIDATES_QUERY = f"""SELECT word, messages FROM words INDEXED BY words_by_use WHERE messages > 1
    ORDER BY times DESC, key, word LIMIT {KEYWORD_CANDIDATE_COUNT}"""

type WeightedWords = dict[str, tuple[float, str]]  # normalized word -> (weight, spelling)


class UserWords:
    """The learned, taught and allowed words that get an additive bias, since the model underrates them.

    `weighted_words` has all of them, and `lexicon` has those that `base_lexicon` lacks.
    """

    def __init__(self, weighted_words: WeightedWords, base_lexicon: Lexicon) -> None:
        self.weighted_words = weighted_words
        self.lexicon = Lexicon.from_words(
            spelling for word, (_, spelling) in weighted_words.items() if word not in base_lexicon
        )
        self._keyed_words = sorted((strip_diacritics(word), word) for word in weighted_words)

    def find_top_k(self, key_filter: KeyFilter, count: int) -> dict[str, float]:
        """Return the weights of the `count` words that best match `key_filter`, by word."""
        start, end = (bisect_left(self._keyed_words, (key,)) for key in (key_filter.prefix, key_filter.end))
        scores = {
            word: self.weighted_words[word][0] * likelihood
            for key, word in self._keyed_words[start:end]
            if (likelihood := key_filter.compute_weight(key))
        }
        return {word: self.weighted_words[word][0] for word in nlargest(count, scores, scores.__getitem__)}


class UserLexicon:
    """The immutable interpretation of one snapshot in one language. Its methods take normalized words.

    Args:
        oov_words: The classification of each learned word that the lexicon lacks.
        capitalizations: The user's capitalized spelling of the lexicon words that have one.
        previous: A lexicon with the same blocked, allowed and taught words, whose results may be reused.
        connection: The database to read keywords and foreign words from. Without it there are none.
    """

    def __init__(
        self,
        language: Language,
        snapshot: Snapshot,
        oov_words: dict[str, OovWord] | None = None,
        capitalizations: dict[str, str] | None = None,
        *,
        previous: Self | None = None,
        connection: Connection | None = None,
    ) -> None:
        self.language, self.snapshot = language, snapshot
        self._base_lexicon = language.lexicon or language.dictionary
        self._oov_words, self._capitalizations = oov_words or {}, capitalizations or {}
        self._foreign_words = _read_foreign_words(connection, language) if connection else frozenset()
        self._accepted_words = {
            word: oov
            for word, oov in self._oov_words.items()
            if not (oov.rejection_reason or word in self._foreign_words)
        }
        self._blocked_forms: frozenset[str] = (
            previous._blocked_forms if previous else self._expand_blocklist()
        )
        self._explicit_words: WeightedWords = (
            previous._explicit_words if previous else self._build_explicit_words()
        )
        self._user_words: tuple[UserWords, UserWords] = (
            previous._user_words
            if previous and previous._accepted_words == self._accepted_words
            else self._build_user_words(previous)
        )
        # These two are memoized, because every keystroke tests the taught entries that match it.
        self.is_private_entry = cache(partial(is_private, dictionary=language.dictionary))
        self.has_credential_keyword = cache(SecretDetector(language.dictionary).has_credential_keyword)
        primer_sentences = filter(self._is_primer_sentence, snapshot.primer_candidates)
        self.primer_sentences = tuple(islice(primer_sentences, MAX_PRIMER_SENTENCE_COUNT))
        self.keywords = tuple(
            self.get_learned_spelling(word) or language.dictionary.get_spelling(word) or word
            for word in (self._select_keywords(connection) if connection else ())
        )

    @classmethod
    def read(
        cls, connection: Connection, language: Language, snapshot: Snapshot, is_misspelling: MisspellingTest
    ) -> Self:
        """Build the lexicon of `snapshot` by classifying every learned word in the database."""
        rows = connection.execute(f"{_SPELLINGS_QUERY} ORDER BY key, word")
        return cls(language, snapshot, *classify_words(rows, language, is_misspelling), connection=connection)

    def reload_words(
        self,
        connection: Connection,
        snapshot: Snapshot,
        words: Collection[str],
        is_misspelling: MisspellingTest,
    ) -> UserLexicon:
        """Return the lexicon of `snapshot`, reusing this one for all but the newly learned `words`."""
        query = f"{_SPELLINGS_QUERY} WHERE key = ? AND word = ?"
        rows = (row for word in words for row in connection.execute(query, (strip_diacritics(word), word)))
        oov_words, capitalizations = classify_words(rows, self.language, is_misspelling)
        oov_words = self._oov_words | oov_words
        capitalizations |= {word: text for word, text in self._capitalizations.items() if word not in words}
        return UserLexicon(
            self.language, snapshot, oov_words, capitalizations, previous=self, connection=connection
        )

    def get_user_words(self, letter_count: int) -> UserWords:
        """Return the user words that may be suggested once `letter_count` letters are typed."""
        return self._user_words[letter_count >= MIN_SINGLETON_PREFIX_LETTERS]

    def get_preferred_case(self, word: str) -> str | None:
        """Return the taught, learned or allowed spelling of `word` if it has capitals, and otherwise None."""
        taught_words, allowed_words = self.snapshot.taught_words, self.snapshot.allowed_words
        learned_spelling = None if self.is_foreign(word) else self._capitalizations.get(word)
        spelling = taught_words.get(word) or learned_spelling or allowed_words.get(word)
        return normalize_apostrophes(spelling) if spelling and spelling != spelling.lower() else None

    def get_learned_spelling(self, word: str) -> str | None:
        """Return the user's spelling of a learned `word` that is OOV or capitalized, and otherwise None."""
        return self._oov_words[word].spelling if word in self._oov_words else self._capitalizations.get(word)

    def is_candidate(self, word: str, letter_count: int) -> bool:
        """Return whether `word` is in the lexicon, or is a user word after `letter_count` letters."""
        return word in self.get_user_words(letter_count).weighted_words or (
            word not in self._oov_words and word in self._base_lexicon
        )

    def is_native_candidate(self, word: str, letter_count: int) -> bool:
        """Return whether `word` passes `is_candidate` and is no lowercase OOV word, which may be foreign."""
        return self.is_candidate(word, letter_count) and not (
            word in self._oov_words and self._oov_words[word].spelling.islower()
        )

    def is_foreign(self, word: str) -> bool:
        """Return whether `word` is a common word of another language, and was learned mostly in that one."""
        return word in self._foreign_words

    def is_blocked(self, word: str) -> bool:
        return word in self._blocked_forms

    def is_allowed(self, word: str, letter_count: int, previous_words: Sequence[str] = ()) -> bool:
        """Return whether the blocklist and the profanity filter allow `word` after `previous_words`.

        `letter_count` of its letters are typed. A word that the dictionary lacks, even a name, must pass
        every language's filter.
        """
        snapshot = self.snapshot
        if word in self._blocked_forms:
            return False
        if word in snapshot.allowed_words:
            return True
        if letter_count >= MIN_SENSITIVE_PREFIX_LETTERS and word in snapshot.taught_words:
            return True
        level = snapshot.settings.filter
        if word in self.language.dictionary:
            return self.language.profanity_filter.is_allowed(word, letter_count, previous_words, level)
        return all(
            profanity_filter.is_allowed(word, letter_count, previous_words, level)
            for profanity_filter in load_all_filters()
        ) and not (level == "child" and _is_misspelled_profanity(self.language, word))

    def is_sequence_allowed(self, words: Sequence[str], start: int = 0, letter_count: int = 0) -> bool:
        """Return whether all `words[start:]` are allowed, with `letter_count` letters of the first typed."""
        return all(
            self.is_allowed(
                word,
                letter_count if index == start else 0,
                words[max(0, index - MAX_PHRASE_CONTEXT_WORDS) : index],
            )
            for index, word in islice(enumerate(words), start, None)
        )

    def get_rejection_reason(self, word: str) -> str | None:
        """Return why a learned or taught `word` is not suggested even when fully typed, or None if it is."""
        if self.is_blocked(word):
            return BLOCKED_REASON
        if not self.is_allowed(word, MIN_SENSITIVE_PREFIX_LETTERS):
            return FILTERED_REASON
        if word in self._oov_words and not self.is_candidate(word, MIN_SINGLETON_PREFIX_LETTERS):
            if self.is_foreign(word):
                return FOREIGN_REASON
            return self._oov_words[word].rejection_reason or MISSPELLING_REASON
        return None

    def extract_normalized_words(self, text: str) -> list[str]:
        return [normalize_word(word) for word in self.language.orthography.extract_words(text)]

    def _expand_blocklist(self) -> frozenset[str]:
        """Return the blocked words and their inflections, except for those on the allowlist.

        A block from another language does not apply to this language's common words.
        """
        language, blocked_forms = self.language, set[str]()
        for word, code in self.snapshot.blocks:
            forms = language.inflections.generate_forms(word, language.dictionary)
            if code in (ANY_LANGUAGE, language.code):
                blocked_forms |= forms
            elif not language.is_common_word(word):
                blocked_forms.update(filterfalse(language.is_common_word, forms))
        return frozenset(blocked_forms.difference(self.snapshot.allowed_words))

    def _build_explicit_words(self) -> WeightedWords:
        """Return the weighted OOV words that were taught or allowed, and the taught lexicon words.

        The latter are omitted if very many words were taught, as a whole word list shows no preference.
        """
        taught_words = self.snapshot.taught_words
        words = {**self.snapshot.allowed_words, **taught_words}
        words = {word: spelling for word, spelling in words.items() if word not in self._base_lexicon}
        if len(taught_words) <= MAX_FULL_WEIGHT_TAUGHT_COUNT:
            words.update(taught_words)
        return self._assign_weights(words, MAX_FULL_WEIGHT_TAUGHT_COUNT)

    def _build_user_words(self, previous: Self | None) -> tuple[UserWords, UserWords]:
        """Return the user words without and with the singletons, reusing equal ones from `previous`."""
        repeated = {word: oov.spelling for word, oov in self._accepted_words.items() if oov.is_repeated}
        established = self._assign_weights(repeated, MAX_FULL_WEIGHT_LEARNED_COUNT) | self._explicit_words
        # A singleton within one edit of an established word is treated as a typo of that word.
        has_taught_word_list = len(self.snapshot.taught_words) > MAX_FULL_WEIGHT_TAUGHT_COUNT
        stems = set(map(self._strip_possessive, repeated if has_taught_word_list else established))
        neighborhood = set[str]().union(*map(build_deletion_neighborhood, stems))
        singletons = {
            word: oov.spelling
            for word, oov in self._accepted_words.items()
            if not oov.is_repeated
            and (
                (stem := self._strip_possessive(word)) in stems
                or neighborhood.isdisjoint(build_deletion_neighborhood(stem))
            )
        }
        combined = (
            self._assign_weights(singletons, MAX_FULL_WEIGHT_LEARNED_COUNT, SINGLETON_WEIGHT) | established
        )
        instances = list(previous._user_words) if previous else []
        for words in (established, combined):
            equal_instance = next(
                (instance for instance in instances if instance.weighted_words == words), None
            )
            instances.append(equal_instance or UserWords(words, self._base_lexicon))
        return instances[-2], instances[-1]

    def _strip_possessive(self, word: str) -> str:
        """Return `word` without its possessive suffix, if the language marks that with an apostrophe."""
        suffix = self.language.inflections.possessive
        return word.removesuffix(suffix) if "'" in suffix else word

    def _assign_weights(self, spellings: dict[str, str], max_count: int, weight: float = 1) -> WeightedWords:
        """Give each unblocked word in `spellings` the `weight`, scaled down if there are over `max_count`.

        Each capitalized word is included both with and without the possessive suffix.
        """
        suffix, result = self.language.inflections.possessive, {}
        weight *= max_count / max(max_count, len(spellings))
        for word, raw_spelling in spellings.items():
            spelling = normalize_apostrophes(raw_spelling)
            result[word] = weight, spelling
            if spelling != spelling.lower():
                name = self._strip_possessive(spelling)
                result.setdefault(normalize_word(name), (weight, name))
                result.setdefault(normalize_word(name + suffix), (weight * POSSESSIVE_WEIGHT, name + suffix))
        return {word: value for word, value in result.items() if word not in self._blocked_forms}

    def _is_primer_sentence(self, sentence: str) -> bool:
        """Return whether `sentence` is in this language, and each word may be suggested with no prefix."""
        words = self.extract_normalized_words(sentence)
        oov_count = sum(word not in self.language.dictionary for word in words)
        return (
            all(self.is_candidate(word, 0) for word in words)
            and oov_count <= MAX_PRIMER_OOV_FRACTION * len(words)
            and self.is_sequence_allowed(words)
        )

    def _select_keywords(self, connection: Connection) -> list[str]:
        """Return, sorted, the words that add most to the KL divergence of user from language unigrams.

        Counts are rounded down to powers of two so that the list rarely changes, as a change costs a prefill.
        """
        total, scores = _round_down_to_power_of_two(self.snapshot.word_count), {}
        for word, document_frequency in connection.execute(_KEYWORD_CANDIDATES_QUERY):
            count = _round_down_to_power_of_two(document_frequency)
            frequency = max(MIN_KEYWORD_RELATIVE_FREQUENCY, self.language.dictionary.get_frequency(word))
            scores[word] = count * math.log(count / total / frequency)
        keywords = [
            word
            for word in sorted(scores, key=lambda word: (-scores[word], word))
            if scores[word] > 0
            and "'" not in word
            and not self.is_foreign(word)
            and self.is_native_candidate(word, 0)
            and self.is_allowed(word, 0)
        ]
        return sorted(keywords[:MAX_KEYWORD_COUNT]) if len(keywords) >= MIN_KEYWORD_COUNT else []


def _read_foreign_words(connection: Connection, language: Language) -> frozenset[str]:
    """Return the common words of other languages that the user hardly uses in `language`."""
    parameters = {"language": language.code}
    if not connection.execute(_OTHER_LANGUAGE_QUERY, parameters).fetchone():
        return frozenset()
    return frozenset(word for (word,) in connection.execute(_FOREIGN_WORDS_QUERY, parameters))


def _is_misspelled_profanity(language: Language, word: str) -> bool:
    """Return whether `word`, by the error model of `language`, misspells a word that a child must not see."""
    profanity = load_listed_words("child")
    min_score = MIN_PROFANITY_MISSPELLING_WEIGHT / len(profanity)  # its words have equal frequencies
    return bool(profanity.find_top_k(build_misspelling_automaton(language, word), 1, min_score))


def _round_down_to_power_of_two(count: int) -> int:
    return 1 << (max(1, count).bit_length() - 1)
