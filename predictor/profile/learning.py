"""Adds messages to a profile's n-gram counts, stored messages and sentence sample.

Every function that takes a connection runs inside its caller's transaction.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched, islice, pairwise
from sqlite3 import Connection

import regex

from predictor.language.language import Language
from predictor.profile.message_counts import MessageCounter
from predictor.profile.redaction import REDACTION_MARKER, RedactedMessage, has_informative_case
from predictor.profile.schema import SENTENCE_START, compute_digest
from predictor.text.normalization import (
    WORD_PATTERN,
    make_text_key,
    normalize_word,
    strip_diacritics,
)
from predictor.text.orthography import Orthography

MIN_STORED_MESSAGE_COUNT = 3  # a message that occurs this often is a stock phrase, so its text is stored
# More sentences are sampled than the prompt uses, because the language, a block or a typo can exclude some.
MAX_SAMPLED_SENTENCE_COUNT = 64
SENTENCE_WORD_COUNT_RANGE = range(4, 21)  # shorter ones tell the model little; longer ones slow each pass
MAX_SENTENCE_CHARACTERS = 160
BATCH_MESSAGE_COUNT = 10_000  # messages are counted in batches, which bounds the memory of an import

_COMPOUND_PATTERN = regex.compile(
    rf"(?<![\p{{L}}\p{{M}}'])(?>{WORD_PATTERN.pattern})(?:[-‐‑]{WORD_PATTERN.pattern})+"
)


@dataclass(slots=True)
class NgramCounts:
    """The counts in a batch of messages. Unigrams and bigrams are of normalized words."""

    spellings: Counter[str] = field(default_factory=Counter)
    informative_spellings: Counter[str] = field(default_factory=Counter)  # where the writer chose the case
    bigrams: Counter[tuple[str, str]] = field(default_factory=Counter)
    unigram_document_frequencies: Counter[str] = field(default_factory=Counter)
    bigram_document_frequencies: Counter[tuple[str, str]] = field(default_factory=Counter)
    compound_document_frequencies: Counter[str] = field(default_factory=Counter)


def learn_messages(
    connection: Connection, messages: Sequence[RedactedMessage], language: Language
) -> set[str]:
    """Add `messages` to the n-gram counts, message counts and sentence sample.

    Returns:
        The normalized words whose counts increased.
    """
    orthography, learned_words = language.orthography, set[str]()
    for batch in batched(messages, BATCH_MESSAGE_COUNT, strict=False):
        counts = count_ngrams(batch, orthography)
        _add_ngram_counts(connection, counts, language)
        learned_words.update(counts.unigram_document_frequencies)
    message_counts = _add_message_counts(connection, messages, orthography)
    candidates = {
        orthography.normalize_all_caps(sentence)[0]: message_counts[message.key]
        for message in messages
        for sentence in message.sentences
        if REDACTION_MARKER not in sentence and len(sentence) <= MAX_SENTENCE_CHARACTERS
    }
    _update_sentence_sample(connection, candidates, orthography)
    return learned_words


def count_ngrams(messages: Sequence[RedactedMessage], orthography: Orthography) -> NgramCounts:
    """Return the counts in `messages`. No bigram crosses a sentence boundary or a redacted span."""
    counts = NgramCounts()
    for message in messages:
        bigrams: list[tuple[str, str]] = []
        unique_words: set[str] = set()
        compounds: dict[str, str] = {}  # normalized form -> spelling
        for original_sentence in message.sentences:
            sentence, _ = orthography.normalize_all_caps(original_sentence)
            is_case_informative = sentence == original_sentence and has_informative_case(sentence)
            for index, segment in enumerate(sentence.split(REDACTION_MARKER)):
                spellings = orthography.extract_words(segment)
                words = list(map(normalize_word, spellings))
                unique_words.update(words)
                bigrams += pairwise([SENTENCE_START, *words] if index == 0 else words)
                counts.spellings.update(spellings)
                if is_case_informative:  # and even then, a first capital is not
                    has_first_capital = spellings and _is_capitalized(spellings[0])
                    counts.informative_spellings.update(spellings[1:] if has_first_capital else spellings)
            if not set("-‐‑").isdisjoint(sentence):
                compounds |= {normalize_word(compound): compound for compound in _find_compounds(sentence)}
        counts.bigrams.update(bigrams)
        counts.bigram_document_frequencies.update(set(bigrams))
        counts.unigram_document_frequencies.update(unique_words)
        counts.compound_document_frequencies.update(compounds.values())
    return counts


def has_repeated_bigrams(connection: Connection, words: Sequence[str], message_count: int = 1) -> bool:
    """Return whether each bigram of `words` occurs outside their message's `message_count` copies."""
    query = "SELECT 1 FROM pairs WHERE previous = ? AND key = ? AND word = ? AND messages > ?"
    return all(
        connection.execute(query, (previous, strip_diacritics(word), word, count * message_count)).fetchone()
        for (previous, word), count in Counter(pairwise(map(normalize_word, words))).items()
    )


def recompute_totals(connection: Connection) -> None:
    """Recompute the word and sentence totals in the `state` table from the unigram and bigram counts."""
    connection.execute(
        """UPDATE state SET words = coalesce((SELECT sum(times) FROM words), 0),
        sentences = coalesce((SELECT sum(times) FROM pairs WHERE previous = ?), 0)""",
        [SENTENCE_START],
    )


def _is_capitalized(word: str) -> bool:
    return word[0].isupper() and not any(map(str.isupper, word[1:]))


def _find_compounds(sentence: str) -> Iterator[str]:
    """Yield the hyphenated compounds in `sentence`, lowercased if their only capital starts the sentence."""
    for match in _COMPOUND_PATTERN.finditer(sentence):
        compound = match[0]
        has_sentence_case = match.start() == 0 and _is_capitalized(compound) and compound[1].isalpha()
        yield compound.lower() if has_sentence_case else compound


def _add_ngram_counts(connection: Connection, counts: NgramCounts, language: Language) -> None:
    """Add `counts` to the stored spelling, unigram, bigram and compound counts, and to the totals."""

    def add_rows(table: str, rows: Iterable[tuple[object, ...]], *count_columns: str) -> None:
        if sorted_rows := sorted(rows):  # in primary key order, so that each page is visited once
            sums = ", ".join(f"{column} = {column} + excluded.{column}" for column in count_columns)
            placeholders = ", ".join("?" * len(sorted_rows[0]))
            query = f"INSERT INTO {table} VALUES ({placeholders}) ON CONFLICT DO UPDATE SET {sums}"
            connection.executemany(query, sorted_rows)

    unigrams: Counter[str] = Counter()
    for spelling, count in counts.spellings.items():
        unigrams[normalize_word(spelling)] += count
    keys = {word: strip_diacritics(word) for word in unigrams}
    spelling_rows = (
        (normalize_word(spelling), spelling, count, counts.informative_spellings[spelling])
        for spelling, count in counts.spellings.items()
    )
    unigram_rows = (
        (keys[word], word, count, counts.unigram_document_frequencies[word])
        for word, count in unigrams.items()
    )
    bigram_rows = (
        (previous, keys[word], word, count, counts.bigram_document_frequencies[previous, word])
        for (previous, word), count in counts.bigrams.items()
    )
    compound_rows = (
        (make_text_key(text), text, count) for text, count in counts.compound_document_frequencies.items()
    )
    language_rows = (
        (language.code, word, frequency, language.is_common_word(word))
        for word, frequency in counts.unigram_document_frequencies.items()
    )
    add_rows("word_languages", language_rows, "messages")
    add_rows("spellings", spelling_rows, "times", "telling")
    add_rows("words", unigram_rows, "times", "messages")
    add_rows("pairs", bigram_rows, "times", "messages")
    add_rows("compounds", compound_rows, "times")
    sentence_count = sum(count for bigram, count in counts.bigrams.items() if bigram[0] == SENTENCE_START)
    connection.execute(
        "UPDATE state SET words = words + ?, sentences = sentences + ?", (unigrams.total(), sentence_count)
    )


def _add_message_counts(
    connection: Connection, messages: Sequence[RedactedMessage], orthography: Orthography
) -> dict[str, int]:
    """Count `messages`, store the text of those that reach `MIN_STORED_MESSAGE_COUNT`, and return the counts.

    The result is by key. A stored message is reported as 1, so that its repetitions count as other messages.
    """
    counter, new_counts, counts = MessageCounter(connection), Counter(message.key for message in messages), {}
    for key, text in {message.key: message.full_text for message in messages}.items():
        counts[key] = count = counter.add(key, new_counts[key])
        # A digest outlives a forgotten word. Checking each word keeps that word from returning, inside a
        # stored message, at its first new occurrence.
        if (
            text
            and count >= MIN_STORED_MESSAGE_COUNT
            and _has_document_frequency(connection, orthography.extract_words(text), MIN_STORED_MESSAGE_COUNT)
        ):
            connection.execute("REPLACE INTO messages VALUES (?, ?, ?)", (key, text, count))
            counts[key] = 1
    return counts


def _has_document_frequency(connection: Connection, words: Iterable[str], minimum: int) -> bool:
    """Return whether each of `words` has occurred in at least `minimum` messages."""
    query = "SELECT 1 FROM words WHERE key = ? AND word = ? AND messages >= ?"
    return all(
        connection.execute(query, (strip_diacritics(word), normalize_word(word), minimum)).fetchone()
        for word in words
    )


def _update_sentence_sample(
    connection: Connection, candidates: dict[str, int], orthography: Orthography
) -> None:
    """Merge `candidates`, which maps a sentence to the count of its message, into the primer sentences.

    This is bottom-k sampling: the eligible sentences with the lowest digests form a uniform sample, which
    changes less often as the profile grows.
    """

    def is_eligible(sentence: str) -> bool:
        words, message_count = orthography.extract_words(sentence), candidates[sentence]
        return len(words) in SENTENCE_WORD_COUNT_RANGE and has_repeated_bigrams(
            connection, words, message_count
        )

    rows = sorted((compute_digest(sentence), sentence) for sentence in candidates)
    sample = list(islice((row for row in rows if is_eligible(row[1])), MAX_SAMPLED_SENTENCE_COUNT))
    connection.executemany("REPLACE INTO sentences VALUES (?, ?, true)", sample)
    connection.execute(
        """DELETE FROM sentences WHERE primes
        AND digest NOT IN (SELECT digest FROM sentences WHERE primes ORDER BY digest LIMIT ?)""",
        [MAX_SAMPLED_SENTENCE_COUNT],
    )
