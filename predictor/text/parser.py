"""Parsing of a request's text: the context and prefix at the cursor, and the conversation history.

Both the context and the history are sliding windows whose start advances in strides rather than at every
key, because each move invalidates the model's cached prompt and costs a prefill.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import regex

from predictor.errors import InputError
from predictor.text.normalization import (
    APOSTROPHES,
    CHUNK_PATTERN,
    LETTER_CLASS,
    WORD_PATTERN,
    extract_words,
    is_code,
    normalize_apostrophes,
    normalize_whitespace,
    normalize_word,
)
from predictor.text.orthography import CaseStyle, Orthography

MAX_WORD_LETTERS = 48  # a longer run of letters is not treated as a word
_MAX_WORD_CHARACTERS = 4 * MAX_WORD_LETTERS  # allows for combining marks

# The context is WINDOW to WINDOW + STRIDE + SLACK characters long. Its start moves once per STRIDE, and may
# precede a multiple of STRIDE by up to SLACK in order to fall on a sentence or word boundary.
CONTEXT_WINDOW_CHARACTERS = 384
CONTEXT_STRIDE_CHARACTERS = 256
CONTEXT_SLACK_CHARACTERS = 128
# The most that `parse_input` reads before the cursor, and that `parse_after_text` needs after it.
_MAX_BEFORE_CHARACTERS = (
    CONTEXT_WINDOW_CHARACTERS
    + 2 * CONTEXT_STRIDE_CHARACTERS
    + CONTEXT_SLACK_CHARACTERS
    + _MAX_WORD_CHARACTERS
)
MAX_AFTER_CHARACTERS = _MAX_WORD_CHARACTERS

# The history is WINDOW to WINDOW + STRIDE characters long, plus one turn. Its start moves once per STRIDE.
# It is short because every pass attends to all of it, and earlier turns improve predictions little.
HISTORY_WINDOW_CHARACTERS = 300
HISTORY_STRIDE_CHARACTERS = 600
TURN_LABEL_CHARACTERS = 8  # added to the length of each turn, for its speaker label
MAX_TURN_CHARACTERS = 400  # a longer turn keeps its end, which is the part that gets answered
MAX_SPEAKER_CHARACTERS = 64  # a longer name is truncated
MAX_TURN_COUNT = 10_000  # days of conversation; every turn is validated at every keystroke
# A request for a secret counts even if it is outside the window, by up to this many turns or characters.
SECRET_LOOKBACK_TURN_COUNT = 20
SECRET_LOOKBACK_CHARACTERS = 4000
MAX_TOPIC_CHARACTERS = 600  # a longer topic keeps its start
USER_SPEAKER = "me"  # the `speaker` of the user's own turns

_WORD_JOINERS = "-‐‑–—/"  # the word after one of these takes no leading space

# Patterns for the text before the cursor. Those with (?r) match backwards from its end.
_PREFIX_PATTERN = regex.compile(rf"(?r)(?:{WORD_PATTERN.pattern}[{APOSTROPHES}]?)?")
# A word with digits as typos, such as "wind9w". A leading or trailing digit needs three adjacent letters, so
# "2nd" does not match.
_DIGIT_TYPO_PATTERN = regex.compile(
    r"""(?r)(?<![^\s(\[{"“'‘—–])(?:\d\p{Ll}{3}|\p{L}\p{Ll}{2,}\d|\p{L}\p{Ll}*\d\d?\p{Ll})(?:(?<!\d)\d|\p{Ll})*"""
)
_LAST_CHUNK_PATTERN = regex.compile(rf"(?r)(?:{CHUNK_PATTERN.pattern})?")
_LAST_APOSTROPHE_PATTERN = regex.compile(
    rf"(?r)(?<={LETTER_CLASS}\p{{M}}*)[{APOSTROPHES}](?={LETTER_CLASS}|\Z)"
)
_TERMINATED_CODE_PATTERN = regex.compile(r"""[!)\]”"]$|\D,$|^[^/]*\?$|^\W*(?:\p{L}\.){2,}$""")
_DOT_JOINED_WORDS_PATTERN = regex.compile(rf"""[("']*({WORD_PATTERN.pattern})\.({WORD_PATTERN.pattern})""")
# The commonest top-level domains and file extensions.
_DOMAIN_OR_EXTENSION_PATTERN = regex.compile(
    "com|org|net|edu|gov|info|io|ai|app|dev|tv|uk|us|ca|au|nz|ie|eu|de|fr|es"
    "|txt|pdf|docx|xlsx|pptx|csv|json|html|jpe?g|png|gif|zip|exe|py"
)
_SENTENCE_BOUNDARY_PATTERN = regex.compile(r"\n|[.!?]\s")
_WHITESPACE_PATTERN = regex.compile(r"\s")

# Patterns for the text after the cursor.
_WORD_SUFFIX_PATTERN = regex.compile(rf"(?:[{APOSTROPHES}]?{LETTER_CLASS}|\p{{M}})*")
_CODE_SUFFIX_PATTERN = regex.compile(r"\S*[\p{L}\p{N}]")
_NEXT_WORD_PATTERN = regex.compile(rf"[^\S\n]*({WORD_PATTERN.pattern})")

# The colon after a single letter, which the model would read as a speaker label such as "A:".
_LABEL_COLON_PATTERN = regex.compile(r"(?<=(?<![\p{L}\p{N}])\p{L} ?)[:：]")


@dataclass(frozen=True, slots=True)
class ParsedInput:
    """The text around the cursor, split into the model's context and the word being typed."""

    context: str  # the normalized text before the current word, without the space that precedes that word
    has_leading_space: bool  # the word's first piece starts with a space
    prefix: str  # the unnormalized end of the text, which a selected suggestion replaces
    space_before: bool  # the text lacks the leading space, so it must be inserted with the suggestion
    is_non_word: bool  # the cursor is inside an address, a number or the like, where no word is suggested
    is_sentence_start: bool
    is_all_caps: bool  # suggestions must be in upper case
    apostrophe: str  # the apostrophe character that the user typed most recently
    context_words: tuple[str, ...]  # the complete words of `context`, as spelled there
    suffix: str = ""  # the part of the word after the cursor, which a suggestion also replaces
    next_word: str = ""  # the normalized word after `suffix`, if only spaces separate them

    @property
    def case_style(self) -> CaseStyle:
        return CaseStyle(self.prefix, self.is_all_caps, self.is_sentence_start, self.apostrophe)

    @property
    def chunk(self) -> str:
        """The text that a taught entry replaces: `prefix`, or the whole address or number at the cursor."""
        if self.is_non_word:
            return _match_text(_LAST_CHUNK_PATTERN, self.context) + self.prefix
        return self.prefix


type History = Iterable[Mapping[str, str]] | None  # as callers pass it


class Turn(NamedTuple):
    """One turn of a conversation."""

    speaker: str
    text: str


class Message(NamedTuple):
    """A message that is passed to a profile for learning."""

    text: str
    is_from_user: bool = True  # any other message is not learned, but may ask for a credential


def parse_input(text: str, orthography: Orthography) -> ParsedInput:
    """Split `text`, the text before the cursor, into a context and a prefix by the rules of `orthography`.

    Any string is accepted. Only a bounded tail is read, so the time does not depend on the length of `text`.
    """
    *elisions, prefix = orthography.split_elisions(_find_prefix(text, orthography))
    window = _get_context_window(text, len(text) - len(prefix))
    preceding_text = normalize_whitespace(window)
    letters = normalize_apostrophes(prefix)

    chunk = _match_text(_LAST_CHUNK_PATTERN, preceding_text) + letters
    is_non_word = len(letters) > MAX_WORD_LETTERS or _is_incomplete_code(chunk, orthography)

    opening_punctuation = _match_text(orthography.opening_punctuation_pattern, preceding_text)
    preceding_text = preceding_text.removesuffix(opening_punctuation)
    context, ends_in_all_caps = orthography.normalize_all_caps(preceding_text.rstrip(" "))
    has_leading_space = not elisions and preceding_text[-1:] not in ("", "\n", *_WORD_JOINERS)
    # Unlike other opening punctuation, "¿" and "¡" stay in the context: they strongly predict the next word.
    if inverted_marks := "".join(filter(orthography.inverted_marks.__contains__, opening_punctuation)):
        context += " " * has_leading_space + inverted_marks
        has_leading_space = False
    space_before = has_leading_space and not (
        opening_punctuation or is_non_word or preceding_text.endswith(" ")
    )

    words = extract_words(context)
    if orthography.elisions:
        words = [part for word in words for part in orthography.split_elisions(word)]
        # Restore the apostrophe of a final elision, which `extract_words` drops.
        words[len(words) - len(elisions) :] = map(normalize_apostrophes, elisions)

    capital_count = sum(map(str.isupper, letters.removeprefix("O'")))  # "O'B" starts a name, not all caps
    last_apostrophe = _LAST_APOSTROPHE_PATTERN.search(window + prefix)
    return ParsedInput(
        context=context,
        has_leading_space=has_leading_space,
        prefix=prefix,
        space_before=space_before,
        is_non_word=is_non_word,
        is_sentence_start=orthography.starts_sentence(context, len(context)),
        is_all_caps=letters == letters.upper() and (ends_in_all_caps or capital_count > 1),
        apostrophe=last_apostrophe[0] if last_apostrophe else "'",
        context_words=tuple(word for word in words if len(word) <= MAX_WORD_LETTERS),
    )


def parse_after_text(parsed: ParsedInput, after: str, *, has_taps: bool) -> ParsedInput:
    """Return `parsed` with its `suffix` and `next_word` taken from `after`, the text after the cursor.

    There is a suffix only if the current word has been started: by a prefix, or by taps if `has_taps`.
    """
    suffix_pattern = _CODE_SUFFIX_PATTERN if parsed.is_non_word else _WORD_SUFFIX_PATTERN
    suffix = _match_text(suffix_pattern, after) if parsed.chunk or has_taps else ""
    next_word_match = _NEXT_WORD_PATTERN.match(after, len(suffix))
    next_word = normalize_word(next_word_match[1]) if next_word_match else ""
    return replace(parsed, suffix=suffix, next_word=next_word)


def truncate_text(text: str) -> str:
    """Return a bounded tail of `text` for which `parse_input` gives the same result as for all of it."""
    start = _round_down(len(text) - _MAX_BEFORE_CHARACTERS, CONTEXT_STRIDE_CHARACTERS)
    return text[max(0, start) :]


def parse_history(history: object) -> tuple[Turn, ...]:
    """Return the non-blank turns of a caller's `history` argument, or raise `InputError`."""
    if isinstance(history, str | Mapping) or not isinstance(history, Iterable):
        raise InputError("history must be a list of turns, oldest first")
    turns = []
    for number, turn in enumerate(history, 1):
        if number > MAX_TURN_COUNT:
            raise InputError(
                f"history must hold at most {MAX_TURN_COUNT:,} turns; only the last few are read"
            )
        match turn:
            case {"speaker": str(speaker), "text": str(text), **others} if not others:
                if text and not text.isspace():
                    turns.append(Turn(speaker[:MAX_SPEAKER_CHARACTERS], text))
            case _:
                raise InputError(f"history: turn {number} must have exactly two strings, speaker and text")
    return tuple(turns)


def get_unabridged_history(turns: Sequence[Turn], turn_count: int = 0) -> tuple[Turn, ...]:
    """Return the last `turn_count` of `turns` and some before them, with enough text to detect secrets."""
    recent_turns = turns[-(turn_count + SECRET_LOOKBACK_TURN_COUNT) :]
    return tuple(Turn(speaker, text[-SECRET_LOOKBACK_CHARACTERS:]) for speaker, text in recent_turns)


def truncate_history(turns: Sequence[Turn]) -> tuple[Turn, ...]:
    """Return the `turns` in the history window, each cut to `MAX_TURN_CHARACTERS`. There must be some."""
    end_offsets = list(
        accumulate(min(len(turn.text), MAX_TURN_CHARACTERS) + TURN_LABEL_CHARACTERS for turn in turns)
    )
    window_start = _round_down(end_offsets[-1] - HISTORY_WINDOW_CHARACTERS, HISTORY_STRIDE_CHARACTERS)
    return tuple(
        Turn(speaker, _truncate_turn_text(text))
        for (speaker, text), end_offset in zip(turns, end_offsets, strict=True)
        if end_offset > window_start
    )


def flatten_turn_text(text: str) -> str:
    """Return `text` as one normalized line with no label like "A:", so it cannot imitate another turn."""
    return _LABEL_COLON_PATTERN.sub(" -", " ".join(normalize_whitespace(text).split()))


def _find_prefix(text: str, orthography: Orthography) -> str:
    """Return the partial word at the end of `text`, with any elisions, or "" if there is none.

    A word that ends with a possessive apostrophe or a closing quote is complete, and gives "".
    """
    tail = text[-_MAX_WORD_CHARACTERS:]
    prefix = _match_text(_DIGIT_TYPO_PATTERN, tail) or _match_text(_PREFIX_PATTERN, tail)
    if prefix.endswith(tuple(APOSTROPHES)) and orthography.split_elisions(prefix)[-1]:
        preceding_text = normalize_whitespace(_get_context_window(text, len(text) - len(prefix)))
        if orthography.apostrophe_ends_word(preceding_text, normalize_apostrophes(prefix[:-1])):
            return ""
    return prefix


def _get_context_window(text: str, end: int) -> str:
    """Return the tail of `text[:end]` that the model reads.

    It starts at a multiple of the stride, or up to `CONTEXT_SLACK_CHARACTERS` earlier if a sentence or,
    failing that, a word starts there.
    """
    aligned_start = _round_down(end - CONTEXT_WINDOW_CHARACTERS, CONTEXT_STRIDE_CHARACTERS)
    if aligned_start <= 0:
        return text[:end]
    for pattern in (_SENTENCE_BOUNDARY_PATTERN, _WHITESPACE_PATTERN):
        if boundary := pattern.search(text, aligned_start - CONTEXT_SLACK_CHARACTERS, aligned_start):
            return text[boundary.end() : end]
    return text[aligned_start:end]


def _is_incomplete_code(chunk: str, orthography: Orthography) -> bool:
    """Return whether `chunk` is a partly typed address, number or the like, rather than prose with a typo."""
    if (
        not is_code(chunk)
        or _TERMINATED_CODE_PATTERN.search(chunk)
        or _match_text(_DIGIT_TYPO_PATTERN, chunk)
    ):
        return False
    # "here.qui" is prose with a missing space, whereas "news.co" is a host name.
    if match := _DOT_JOINED_WORDS_PATTERN.fullmatch(chunk):
        before_dot, after_dot = match.groups()
        return (
            bool(_DOMAIN_OR_EXTENSION_PATTERN.fullmatch(after_dot, partial=True))
            or len(before_dot) < 2
            or not orthography.is_dictionary_spelling(before_dot)
        )
    return True


def _truncate_turn_text(text: str) -> str:
    """Return at most the last `MAX_TURN_CHARACTERS` of `text`, starting at a word boundary if it is cut."""
    text = text.rstrip()
    return text if len(text) <= MAX_TURN_CHARACTERS else text[-MAX_TURN_CHARACTERS:].split(maxsplit=1)[-1]


def _match_text(pattern: regex.Pattern[str], text: str) -> str:
    """Return the substring that `pattern.match(text)` matches, or "" if there is no match."""
    match = pattern.match(text)
    return match[0] if match else ""


def _round_down(value: int, multiple: int) -> int:
    return value // multiple * multiple
