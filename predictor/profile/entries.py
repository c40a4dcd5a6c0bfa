"""Finds the stored texts that continue what is being typed: taught entries, messages and compounds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from sqlite3 import Connection
from typing import NamedTuple

import regex

from predictor.language.profanity import MIN_SENSITIVE_PREFIX_LETTERS
from predictor.profile.key_filter import KEY_CONDITION, KeyFilter
from predictor.profile.redaction import MAX_MESSAGE_CHARACTERS
from predictor.profile.user_lexicon import MIN_SINGLETON_PREFIX_LETTERS, UserLexicon
from predictor.spelling.key_events import KeyEvent
from predictor.text.normalization import (
    TOKEN_PATTERN,
    make_text_key,
    normalize_apostrophes,
    normalize_word,
    strip_diacritics,
)
from predictor.text.parser import ParsedInput

MAX_ENTRY_MATCH_COUNT = 8  # for each source and anchor; more than a keyboard can show
ENTRY_ROW_LIMIT = 128  # of the rows that match the input, to find that many that may be shown
MAX_NAME_WORDS = 4  # a taught entry is a message if it has more words, or ends as a sentence does
MIN_PRIVATE_ENTRY_CHARACTERS = 3  # typed, spaces aside, before an entry with a digit or a symbol is shown
MIN_SECRET_ENTRY_LETTERS = 8  # typed across words, before an entry with a secret or a filtered word is
TAUGHT_PSEUDOCOUNT = 3  # teaching counts as the number of occurrences that makes a stored message
BACKGROUND_MESSAGE_COUNT = 20  # at the start of a sentence, in addition to the learned sentences
BACKGROUND_WORD_COUNT = 150  # elsewhere; an entry then gets a slot at its first letter, but not the top slot
BACKGROUND_DECAY_FACTOR = 0.35  # the fraction of the background that still matches after each letter
LOWERCASE_WEIGHT = 0.25  # a name is less likely to be intended if its capital was not typed
SHORTCUT_PROBABILITY = 0.95  # less than 1, so that the other suggestions keep their order
AMBIGUOUS_SHORTCUT_PROBABILITY = 0.5  # taps on keys of several letters may be meant as a word

# Each of these returns (key, text, count), with the most important rows first.
_COMPOUND_QUERY, _MESSAGE_QUERY = (
    f"""SELECT key, text, times FROM {table} WHERE {KEY_CONDITION}
    ORDER BY times DESC, key LIMIT {ENTRY_ROW_LIMIT}"""
    for table in ("compounds", "messages")
)
_TAUGHT_QUERY = f"""SELECT key, text, {TAUGHT_PSEUDOCOUNT} FROM taught
    WHERE {KEY_CONDITION} AND text GLOB '*[^A-Za-z]*'
    AND (:glob != '*' OR text GLOB '* * * * *' OR text GLOB '* *[.!?…]*')  -- only a message needs no input
    GROUP BY key, folded ORDER BY max(serial) DESC LIMIT {ENTRY_ROW_LIMIT}"""
_SHORTCUT_QUERY = (
    "SELECT cue, text FROM taught WHERE cue >= :key AND cue < :end AND cue != '' ORDER BY serial DESC"
)
_DIGIT_OR_SYMBOL_PATTERN = regex.compile(r"[\p{N}\p{Sc}\p{Sm}@#%^*_\\]|\w[&/]\w")
_SENTENCE_END_PATTERN = regex.compile(r"(?r)\s.*[.!?…]\W*")
_SEPARATOR_PATTERN = regex.compile(r"[^\p{L}\p{N}]*(?=[\p{L}\p{N}])")


@dataclass(frozen=True, slots=True)
class ProfileEntry:
    """A candidate that bypasses the model: a taught entry, repeated message, compound or possessive."""

    text: str  # replaces the prefix, exactly as written
    probability: float  # that the user is typing it
    is_message: bool = False  # it completes a whole message, so it is suggested only with phrases


class Anchor(NamedTuple):
    """A position before the cursor at which the user may have started to type an entry."""

    typed_text: str  # from the anchor to the cursor
    key_filter: KeyFilter  # for the match key of `typed_text`, and the taps
    finished_length: int  # the length of the part of that key before the chunk that a suggestion replaces
    is_sentence_start: bool
    character_count: int  # typed since the anchor, without spaces, and with a sign before it as in "+44"


class EntryMatch(NamedTuple):
    """A stored text that matches the typed text from an anchor."""

    completion: str  # replaces the current chunk
    weighted_count: float
    is_message: bool


def find_entries(
    connection: Connection, lexicon: UserLexicon, parsed: ParsedInput, taps: Sequence[KeyEvent]
) -> list[ProfileEntry]:
    """Return the expansions of a typed shortcut, or else the stored texts that match `parsed` and `taps`.

    P(match) = its count / (the counts of all matches at its anchor + a background count), where the
    background stands for everything else that starts the same way, and decays with each letter.
    """
    snapshot = lexicon.snapshot
    if not (snapshot.word_count or snapshot.has_taught_entries):
        return []
    expansions = _expand_shortcut(connection, lexicon, KeyFilter(normalize_word(parsed.chunk), taps))
    if expansions and not taps:
        return expansions
    entries = {normalize_word(entry.text): entry for entry in expansions}
    for anchor in _find_anchors(parsed, taps, lexicon):
        matches = [
            match
            for match_source in (_match_taught_entries, _match_compounds, _match_messages)
            for match in islice(match_source(connection, lexicon, parsed, anchor), MAX_ENTRY_MATCH_COUNT)
        ]
        total_count = sum(match.weighted_count for match in matches)
        decay = BACKGROUND_DECAY_FACTOR**anchor.key_filter.letter_count
        for completion, count, is_message in matches:
            if is_message and anchor.is_sentence_start:
                background_count = (BACKGROUND_MESSAGE_COUNT + snapshot.sentence_count) * decay
            else:
                background_count = BACKGROUND_WORD_COUNT * decay
            probability = count / (total_count + background_count)
            entries.setdefault(normalize_word(completion), ProfileEntry(completion, probability, is_message))
    return list(entries.values())


def _expand_shortcut(
    connection: Connection, lexicon: UserLexicon, key_filter: KeyFilter
) -> list[ProfileEntry]:
    """Return the entries of each shortcut that is exactly the prefix and taps of `key_filter`."""
    prefix, tap_count = key_filter.prefix, key_filter.tap_count
    if not key_filter.letter_count:
        return []
    weights: dict[str, float] = {}
    for shortcut, text in connection.execute(
        _SHORTCUT_QUERY, {"key": prefix, "end": key_filter.end if tap_count else prefix + " "}
    ):
        rest = strip_diacritics(shortcut[len(prefix) :])
        weight = key_filter.compute_weight(prefix + rest) if len(rest) == tap_count else 0
        if weight and not _has_blocked_word(lexicon, text):
            weights[text] = max(weight, weights.get(text, 0))
    probability = AMBIGUOUS_SHORTCUT_PROBABILITY if key_filter.is_ambiguous else SHORTCUT_PROBABILITY
    return [
        ProfileEntry(text, probability * weight / max(1, sum(weights.values())))
        for text, weight in weights.items()
    ]


def _read_rows(connection: Connection, query: str, anchor: Anchor) -> list[tuple[str, int, float]]:
    """Return (text, count, likelihood of the taps) for the rows of `query` at `anchor`, best first."""
    key_filter = anchor.key_filter
    rows = [
        (text, count, weight)
        for key, text, count in connection.execute(query, key_filter.sql_parameters)
        if (weight := key_filter.compute_weight(key))
    ]
    return sorted(rows, key=lambda row: -row[1] * row[2])


def _find_anchors(parsed: ParsedInput, taps: Sequence[KeyEvent], lexicon: UserLexicon) -> Iterator[Anchor]:
    """Yield an anchor at each recent sentence start and at each of the last few words, earliest first."""
    separator = " " if parsed.has_leading_space and not parsed.is_non_word else ""
    text = parsed.context + separator + normalize_apostrophes(parsed.prefix)
    chunk_start = len(text) - len(normalize_apostrophes(parsed.chunk))
    window_start = max(text.rfind("\n") + 1, len(text) - MAX_MESSAGE_CHARACTERS)
    tokens = TOKEN_PATTERN.finditer(text, window_start)
    offsets = [token.start() for token in tokens if token.start() < chunk_start] + [chunk_start]
    chunk_key_length, orthography = len(make_text_key(parsed.chunk)), lexicon.language.orthography
    for index, offset in enumerate(offsets):
        preceding = text[max(0, offset - 2) : offset]
        follows_word = preceding[:1].isalpha() and preceding[1:] == " "  # a fast test that excludes most
        is_sentence_start = not follows_word and orthography.starts_sentence(text, offset)
        if is_sentence_start or len(offsets) - index <= MAX_NAME_WORDS:
            key = make_text_key(text[offset:])
            if key or taps or (is_sentence_start and not parsed.is_non_word):
                character_count = len("".join(text[offset:].split())) + preceding.endswith(("+", "(", "#"))
                finished_length = len(key) - chunk_key_length
                yield Anchor(
                    text[offset:], KeyFilter(key, taps), finished_length, is_sentence_start, character_count
                )


def _match_taught_entries(
    connection: Connection, lexicon: UserLexicon, parsed: ParsedInput, anchor: Anchor
) -> Iterator[EntryMatch]:
    """Yield the taught entries, other than single words, that match at `anchor` and may be shown yet."""
    for text, count, weight in _read_rows(connection, _TAUGHT_QUERY, anchor):
        is_message = len(text.split()) > MAX_NAME_WORDS or _SENTENCE_END_PATTERN.match(text) is not None
        is_single_word = normalize_word(text) in lexicon.snapshot.taught_words
        if is_single_word or not (anchor.key_filter.letter_count or is_message):
            continue
        completion = _get_completion(text, anchor, parsed)
        if completion and _can_suggest_taught_entry(lexicon, text, completion, parsed, anchor):
            # A private message keeps its case, which may matter in an address or a password.
            if is_message and _is_caps_lock_on(text, anchor, parsed) and not lexicon.is_private_entry(text):
                completion = completion.upper()
            yield EntryMatch(completion, count * weight * _get_case_weight(text, anchor), is_message)


def _can_suggest_taught_entry(
    lexicon: UserLexicon, text: str, completion: str, parsed: ParsedInput, anchor: Anchor
) -> bool:
    """Return whether enough of the taught `text` is typed to show its `completion`.

    An entry with a digit, a symbol or an address needs MIN_PRIVATE_ENTRY_CHARACTERS of its characters. One
    with a credential keyword or a filtered word needs more, since "My p" starts many messages.
    """
    if _has_blocked_word(lexicon, completion):
        return False
    tap_evidence = anchor.key_filter.tap_evidence
    if (
        len(make_text_key(parsed.chunk)) + tap_evidence >= MIN_SENSITIVE_PREFIX_LETTERS
        or len(anchor.key_filter.prefix) + tap_evidence >= MIN_SECRET_ENTRY_LETTERS
    ):
        return True
    if lexicon.has_credential_keyword(text) or not _is_completion_allowed(lexicon, text, completion, parsed):
        return False
    # A name as short as "O2" would otherwise be complete before it could be suggested.
    min_character_count = min(MIN_PRIVATE_ENTRY_CHARACTERS, len("".join(text.split())) - 1)
    return anchor.character_count + tap_evidence >= min_character_count or not (
        _DIGIT_OR_SYMBOL_PATTERN.search(text) or lexicon.is_private_entry(text)
    )


def _match_compounds(
    connection: Connection, lexicon: UserLexicon, parsed: ParsedInput, anchor: Anchor
) -> Iterator[EntryMatch]:
    """Yield the learned hyphenated compounds that match at `anchor`, if they are repeated or are names."""
    key_filter = anchor.key_filter
    if key_filter.letter_count and not parsed.is_non_word:
        evidence = len(key_filter.prefix) - anchor.finished_length + key_filter.tap_evidence
        for text, count, weight in _read_rows(connection, _COMPOUND_QUERY, anchor):
            is_eligible = count > 1 or (text[0].isupper() and evidence >= MIN_SINGLETON_PREFIX_LETTERS)
            completion = _get_completion(text, anchor, parsed) if is_eligible else None
            if completion and _can_suggest_learned_text(lexicon, text, completion, parsed):
                completion = lexicon.language.orthography.apply_case(completion, parsed.case_style)
                yield EntryMatch(
                    completion, count * weight * _get_case_weight(text, anchor), is_message=False
                )


def _match_messages(
    connection: Connection, lexicon: UserLexicon, parsed: ParsedInput, anchor: Anchor
) -> Iterator[EntryMatch]:
    """Yield the stored messages that match at `anchor`, in the current case and style of apostrophe."""
    if anchor.is_sentence_start and not parsed.is_non_word:
        for stored_text, count, weight in _read_rows(connection, _MESSAGE_QUERY, anchor):
            text = lexicon.language.orthography.normalize_all_caps(stored_text)[0]
            text = text.replace("'", parsed.apostrophe)
            completion = _get_completion(text, anchor, parsed)
            if completion and _can_suggest_learned_text(lexicon, text, completion, parsed):
                if _is_caps_lock_on(text, anchor, parsed):
                    completion = completion.upper()
                yield EntryMatch(completion, count * weight, is_message=True)


def _get_completion(text: str, anchor: Anchor, parsed: ParsedInput) -> str | None:
    """Return the part of `text` from the current chunk on, given that its match key starts with the anchor's.

    The result is None if `text` is already fully typed, or is separated differently before the chunk.
    """
    if anchor.finished_length:
        key_length = offset = 0
        while key_length < anchor.finished_length and offset < len(text):
            key_length += len(make_text_key(text[offset]))
            offset += 1
        if not (separator := _SEPARATOR_PATTERN.match(text, offset)) or not separator[0]:
            return None
        space_index = max(separator[0].rfind(" "), separator[0].rfind("\n"))
        if (space_index >= 0) != (parsed.has_leading_space or parsed.is_non_word):
            return None
        text = text[offset + space_index + 1 if space_index >= 0 else separator.end() :]
    return None if text == parsed.chunk else text


def _has_blocked_word(lexicon: UserLexicon, text: str) -> bool:
    return any(map(lexicon.is_blocked, lexicon.extract_normalized_words(text)))


def _is_completion_allowed(lexicon: UserLexicon, text: str, completion: str, parsed: ParsedInput) -> bool:
    """Return whether the blocklist and the filter allow each word of `completion`, the end of `text`."""
    words = lexicon.extract_normalized_words(text)
    start = max(0, len(words) - len(lexicon.extract_normalized_words(completion)))
    return lexicon.is_sequence_allowed(words, start, len(make_text_key(parsed.chunk)))


def _can_suggest_learned_text(lexicon: UserLexicon, text: str, completion: str, parsed: ParsedInput) -> bool:
    """Return whether `text` has no rejected word, such as a typo, and its `completion` is allowed."""
    words = lexicon.extract_normalized_words(text)
    has_valid_words = all(lexicon.is_candidate(word, MIN_SINGLETON_PREFIX_LETTERS) for word in words)
    return has_valid_words and _is_completion_allowed(lexicon, text, completion, parsed)


def _is_caps_lock_on(text: str, anchor: Anchor, parsed: ParsedInput) -> bool:
    """Return whether the user is typing in all caps, and not just the capitals that `text` has ("TV on")."""
    return parsed.is_all_caps and not (
        sum(map(str.isupper, anchor.typed_text)) > 1 and text.startswith(anchor.typed_text)
    )


def _get_case_weight(text: str, anchor: Anchor) -> float:
    """Return `LOWERCASE_WEIGHT` if a capitalized `text` was typed in lowercase mid-sentence, or else 1."""
    is_mismatch = anchor.typed_text[:1].islower() and text[0].isupper() and not anchor.is_sentence_start
    return LOWERCASE_WEIGHT if is_mismatch else 1
