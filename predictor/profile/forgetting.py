"""Deletion of a word, taught entry or message from a profile, with the learned data that contains it.

Every function runs inside its caller's transaction.
"""

from collections.abc import Collection
from sqlite3 import Connection

import regex

from predictor.language.language import Language
from predictor.profile.learning import count_ngrams, has_repeated_bigrams
from predictor.profile.message_counts import MessageCounter
from predictor.profile.redaction import redact_message
from predictor.profile.schema import SENTENCE_START
from predictor.text.normalization import (
    TOKEN_PATTERN,
    WORD_PATTERN,
    make_text_key,
    normalize_word,
    strip_diacritics,
)
from predictor.text.orthography import Orthography

_SYMBOL_PATTERN = regex.compile(r"[\p{Sc}\p{Sm}#%&*@]")  # unlike punctuation, these tell "C++" from "C#"


def forget_text(connection: Connection, text: str, language: Language) -> None:
    """Delete `text`, which is a word, a name, an entry, a shortcut, a message or a part of one.

    Learned data that contains it is deleted too. Other taught entries that contain it are kept.
    """
    orthography, initial_change_count = language.orthography, connection.total_changes
    tokens = _split_tokens(text, orthography)
    is_bare_word = tokens == [text] and WORD_PATTERN.fullmatch(text) is not None
    is_entry = _delete_entry(connection, text, language, match_punctuation=is_bare_word)
    if is_bare_word or (len(tokens) == 1 and not is_entry):
        _delete_word(connection, normalize_word(tokens[0]), language)
    elif is_entry and all(map(language.is_common_word, map(normalize_word, tokens))):
        # Removing the entry "Thank you" must not erase the other messages that contain those words.
        _delete_message(connection, text, language)
    else:
        stored_messages = find_containing_texts(connection, "messages", text, language)
        _delete_fragment(connection, text, language)
        for message in (text, *stored_messages):
            _delete_message(connection, message, language)
        _delete_containing_texts(connection, text, language)
    if connection.total_changes == initial_change_count:
        _delete_entries_by_shortcut(connection, text, language)
    # The reduced bigram counts can make other primer sentences ineligible.
    for (sentence,) in connection.execute("SELECT sentence FROM sentences WHERE primes").fetchall():
        if not has_repeated_bigrams(connection, orthography.extract_words(sentence)):
            connection.execute("DELETE FROM sentences WHERE sentence = ?", [sentence])


def find_containing_texts(connection: Connection, table: str, text: str, language: Language) -> list[str]:
    """Return the distinct texts in `table` that contain `text`, or its possessive, as whole tokens."""
    if not TOKEN_PATTERN.search(text):
        return []
    orthography = language.orthography
    forms = [_join_tokens(form, orthography) for form in (text, text + language.inflections.possessive)]
    rows = connection.execute(f"SELECT DISTINCT {_get_text_column(table)} FROM {table}")
    return [value for (value,) in rows if any(map(_join_tokens(value, orthography).__contains__, forms))]


def _get_text_column(table: str) -> str:
    return "sentence" if table == "sentences" else "text"


def _split_tokens(text: str, orthography: Orthography) -> list[str]:
    """Return the words and numbers in `text`, with each elision as a separate token."""
    return [
        part for token in TOKEN_PATTERN.findall(text) for part in orthography.split_elisions(token) if part
    ]


def _join_tokens(text: str, orthography: Orthography) -> str:
    """Return the normalized tokens of `text` with a space around each, so that `in` matches whole tokens."""
    return f" {normalize_word(' '.join(_split_tokens(text, orthography)))} "


def _delete_entry(connection: Connection, text: str, language: Language, *, match_punctuation: bool) -> bool:
    """Delete the taught entries that equal `text`, and return whether any did.

    If none equals it, those that differ only in punctuation count, unless `match_punctuation`.
    """
    initial_change_count = connection.total_changes
    cursor = connection.execute(
        "DELETE FROM taught WHERE key = ? AND folded = ?", (make_text_key(text), normalize_word(text))
    )
    if not (cursor.rowcount or match_punctuation):
        tokens, symbols = _join_tokens(text, language.orthography), _SYMBOL_PATTERN.findall(text)
        equivalent = [
            entry
            for entry in find_containing_texts(connection, "taught", text, language)
            if _join_tokens(entry, language.orthography) == tokens
            and _SYMBOL_PATTERN.findall(entry) == symbols
        ]
        connection.executemany("DELETE FROM taught WHERE text = ?", zip(equivalent))
    return connection.total_changes > initial_change_count


def _delete_entries_by_shortcut(connection: Connection, shortcut: str, language: Language) -> None:
    """Delete the taught entries that have `shortcut`, except those that also contain it as a word."""
    kept = set(map(normalize_word, find_containing_texts(connection, "taught", shortcut, language)))
    rows = connection.execute("SELECT folded FROM taught WHERE cue = ?", [normalize_word(shortcut)])
    connection.executemany("DELETE FROM taught WHERE folded = ?", [row for row in rows if row[0] not in kept])


def _delete_containing_texts(connection: Connection, text: str, language: Language) -> None:
    """Delete the learned messages, compounds and sentences that contain `text`."""
    for table in ("messages", "compounds", "sentences"):
        texts = find_containing_texts(connection, table, text, language)
        connection.executemany(f"DELETE FROM {table} WHERE {_get_text_column(table)} = ?", zip(texts))


def _delete_word(connection: Connection, word: str, language: Language) -> None:
    """Delete the normalized `word` and its possessive from the counts, allowlist and learned texts."""
    forms = {word, word + language.inflections.possessive}
    _delete_counts(connection, forms)
    connection.executemany("DELETE FROM listed WHERE word = ? AND allowed", zip(forms))
    _delete_containing_texts(connection, word, language)


def _delete_counts(connection: Connection, words: Collection[str]) -> None:
    """Delete the spellings, unigrams and bigrams of the normalized `words`."""
    placeholders = ", ".join("?" * len(words))
    for table in ("spellings", "words", "pairs", "word_languages"):
        connection.execute(f"DELETE FROM {table} WHERE word IN ({placeholders})", [*words])
    connection.execute(f"DELETE FROM pairs WHERE previous IN ({placeholders})", [*words])


def _delete_message(connection: Connection, text: str, language: Language) -> None:
    """Subtract every occurrence of the message `text` from the counts."""
    message = redact_message(text, language.orthography)
    if not (message and (message_count := MessageCounter(connection).forget(message.key))):
        return
    connection.execute("DELETE FROM messages WHERE key = ?", [message.key])
    counts = count_ngrams([message], language.orthography)
    _subtract_bigrams(connection, counts.bigrams, message_count)
    words = counts.unigram_document_frequencies
    query = "UPDATE words SET messages = messages - ? WHERE key = ? AND word = ?"
    connection.executemany(query, [(message_count, strip_diacritics(word), word) for word in words])
    _delete_counts(connection, [word for word in words if _read_frequency(connection, word) < 1])
    query = "UPDATE compounds SET times = times - ? WHERE key = ?"
    connection.executemany(
        query, [(message_count, make_text_key(c)) for c in counts.compound_document_frequencies]
    )
    connection.execute("DELETE FROM compounds WHERE times < 1")


def _delete_fragment(connection: Connection, text: str, language: Language) -> None:
    """Delete `text`, a run of words that may have been part of learned messages.

    If all its bigrams occur, the rarest are deleted, with the words that occur nowhere else. If it is a full
    name, so is each part that is not a common word.
    """
    if not (message := redact_message(text, language.orthography)):
        return
    counts = count_ngrams([message], language.orthography)
    query = "SELECT messages FROM pairs WHERE previous = ? AND key = ? AND word = ?"
    frequencies = {
        (previous, word): sum(
            n for (n,) in connection.execute(query, (previous, strip_diacritics(word), word))
        )
        for previous, word in counts.bigrams
        if previous != SENTENCE_START
    }
    words, deleted_words = counts.unigram_document_frequencies, set[str]()
    if frequencies and all(_is_learned_name(connection, word, language) for word in words):
        deleted_words.update(word for word in words if not language.is_common_word(word))
    if min_frequency := min(frequencies.values(), default=0):
        rarest = [bigram for bigram, frequency in frequencies.items() if frequency == min_frequency]
        connection.executemany("DELETE FROM pairs WHERE previous = ? AND word = ?", rarest)
        deleted_words.update(word for word in words if _read_frequency(connection, word) <= min_frequency)
    for word in deleted_words:
        _delete_word(connection, word, language)


def _is_learned_name(connection: Connection, word: str, language: Language) -> bool:
    """Return whether the normalized `word` was learned, and is uncommon or had a capital in mid-sentence."""
    rows = connection.execute(
        "SELECT spelling, telling FROM spellings WHERE word IN (?, ?)",
        (word, word + language.inflections.possessive),
    ).fetchall()
    if language.is_common_word(word):
        return any(spelling.istitle() and mid_sentence_count for spelling, mid_sentence_count in rows)
    return bool(rows)


def _subtract_bigrams(
    connection: Connection, bigrams: dict[tuple[str, str], int], message_count: int
) -> None:
    """Subtract `message_count` copies of a message, in which each of `bigrams` has the given count."""
    connection.executemany(
        "UPDATE pairs SET times = times - ?, messages = messages - ? WHERE previous = ? AND word = ?",
        [(count * message_count, message_count, *bigram) for bigram, count in bigrams.items()],
    )
    connection.execute("DELETE FROM pairs WHERE times < 1 OR messages < 1")


def _read_frequency(connection: Connection, word: str) -> int:
    """Return the document frequency of the normalized `word`, which is 0 if it has not been learned."""
    query = "SELECT messages FROM words WHERE key = ? AND word = ?"
    return sum(frequency for (frequency,) in connection.execute(query, (strip_diacritics(word), word)))
