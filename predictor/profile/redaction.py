"""Redaction of text before it is learned: messages about secrets, and anything like a number or an address.

The rules prefer false positives, because a word that is redacted by mistake is learned at its next
occurrence. They combine the `private.toml` of every language, because one profile serves all languages.
Unless stated otherwise, the text passed to this module must be the output of `normalize_whitespace`.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple

import regex

from predictor.language.language import load_language_tables
from predictor.text.normalization import (
    WORD_PATTERN,
    is_code,
    make_text_key,
    normalize_whitespace,
    normalize_word,
    strip_diacritics,
)
from predictor.text.orthography import Orthography
from predictor.text.parser import MAX_WORD_LETTERS, USER_SPEAKER, Message, Turn

REDACTION_MARKER = "\0"  # replaces a redacted span; whitespace-normalized text never contains it
MAX_MESSAGE_CHARACTERS = 240  # a longer message is never repeated, and no suggestion slot could show it

# A shorter credential keyword would be a substring, or a near match, of too many other words.
MIN_EMBEDDED_KEYWORD_LETTERS = 8
MIN_FUZZY_KEYWORD_LETTERS = 6
MIN_FUZZY_SIMILARITY = 0.75  # difflib's ratio, which allows two typos in eight letters
# The maximum number of a speaker's turns to withhold after a credential keyword. All but the first are
# withheld only if they are a single word, or answer someone else's keyword with an out-of-vocabulary word.
MAX_WITHHELD_TURN_COUNT = 3
MIN_RANDOM_CONSONANT_COUNT = 7  # real words have fewer consecutive consonants

# The placeholders that the patterns of any `private.toml` may use, in addition to its own `terms`.
_BUILT_IN_TERMS = {
    "name": r"(?-i:\p{Lu})[\w'-]{0,30}+",
    "number": r"\d+[a-z]?",
    "towns": r"(?:,? (?-i:\p{Lu})[\w'-]*)*",
}
_DIGIT_PATTERN = regex.compile(r"\d")
_CODE_DIGITS_PATTERN = regex.compile(r"\d(?:[ -]?\d){2}")  # fewer digits are a time or a quantity
_CLAUSE_SEPARATOR_PATTERN = regex.compile(r"[^\p{L}\p{M} ]")
_LETTERS_PATTERN = regex.compile(r"[\p{L}\p{M}]+")
# Up to three words with ordinary punctuation around and between them. Four may be a passphrase.
_PROSE_PATTERN = regex.compile(
    rf"[^\w@#]*(?:{WORD_PATTERN.pattern}(?:(?:[-‐‑–—…/,]|--|\.{{2,}}|\p{{So}}+){WORD_PATTERN.pattern}){{0,2}}[^\w@#]*)?"
)
# The variation selectors and the zero-width joiner of emoji, which \w matches as if they were letters.
_EMOJI_MODIFIER_PATTERN = regex.compile(r"[\ufe0e\ufe0f\u200d]")
_CONSONANT_RUN_PATTERN = regex.compile(f"(?i:[b-df-hj-np-tv-xz]{{{MIN_RANDOM_CONSONANT_COUNT}}})")
_RANDOM_STRING_PATTERN = regex.compile(
    r"(?:\p{Ll}\p{Lu}.*){2}|\p{Ll}\p{Lu}{2,}\p{Ll}|" + _CONSONANT_RUN_PATTERN.pattern
)


class RedactedMessage(NamedTuple):
    """The part of one of the user's messages that may be learned."""

    sentences: list[str]  # each has at least one word, and may contain REDACTION_MARKER
    full_text: str | None  # None unless the message is eligible to be suggested whole
    key: str  # identifies the message in any language, case and punctuation; it omits the redacted spans


class KeywordRules(NamedTuple):
    """The compiled credential keywords of every language. The patterns search space-separated match keys."""

    keyword_pattern: regex.Pattern[str]
    exception_pattern: regex.Pattern[str]  # finds a keyword in an everyday sense, as in "pin my hair"
    fuzzy_keywords: list[str]  # the keywords that are long enough to be detected when misspelt


class SecretDetector:
    """Reads the turns of a conversation in order, and detects those that may contain a secret.

    Those are a turn with a credential keyword, such as "password", every speaker's next turn, and their two
    further turns if those could be a password. Learning, imports and the prompt's history all use this test.

    Args:
        vocabularies: Normalized words that are treated as neither a password nor a misspelt keyword.
    """

    def __init__(self, *vocabularies: Container[str]) -> None:
        self._vocabularies = vocabularies
        self._fuzzy_match_cache: dict[str, bool] = {}
        self._keyword_speaker: str | None = None  # of the last turn with a credential keyword
        # By speaker, the maximum number of further turns to withhold because of the last keyword.
        self.countdowns: defaultdict[str, int] = defaultdict(int)

    def is_secret(self, turn: Turn) -> bool:
        """Consume the next `turn`, whose text may be raw, and return whether it must be withheld."""
        text = normalize_whitespace(turn.text).strip()
        if not text:
            return False
        if self.has_credential_keyword(text):
            self.countdowns = defaultdict(lambda: MAX_WITHHELD_TURN_COUNT)
            self._keyword_speaker = turn.speaker
            return True
        if not (countdown := self.countdowns[turn.speaker]):
            return False
        self.countdowns[turn.speaker] = countdown - 1
        if countdown == MAX_WITHHELD_TURN_COUNT or " " not in text:
            return True
        is_answer = self._keyword_speaker not in (None, turn.speaker)
        return is_answer and not all(map(self._is_known_word, WORD_PATTERN.findall(normalize_word(text))))

    def has_credential_keyword(self, text: str) -> bool:
        """Return whether `text` has a credential keyword, or a misspelling of one."""
        rules, words = _load_keyword_rules(), _LETTERS_PATTERN.findall(normalize_word(text))
        keys = strip_diacritics(" ".join(words))
        if rules.keyword_pattern.search(keys):
            # A clause is tested alone, so that the keyword in "PIN: the usual" is not read as a verb.
            clauses = map(_LETTERS_PATTERN.findall, _CLAUSE_SEPARATOR_PATTERN.split(strip_diacritics(text)))
            remainder = " ".join(rules.exception_pattern.sub("", " ".join(clause)) for clause in clauses)
            if rules.keyword_pattern.search(remainder) or _CODE_DIGITS_PATTERN.search(text):
                return True
        return any(map(self._is_misspelled_keyword, words))

    def _is_known_word(self, word: str) -> bool:
        return any(word in vocabulary for vocabulary in self._vocabularies)

    def _is_misspelled_keyword(self, word: str) -> bool:
        """Return whether the normalized `word` is in no vocabulary and resembles a credential keyword."""
        if len(word) < MIN_FUZZY_KEYWORD_LETTERS - 1:
            return False
        if word not in self._fuzzy_match_cache:
            match_key, keywords = (
                strip_diacritics(word[:MAX_WORD_LETTERS]),
                _load_keyword_rules().fuzzy_keywords,
            )
            self._fuzzy_match_cache[word] = not self._is_known_word(word) and bool(
                get_close_matches(match_key, keywords, n=1, cutoff=MIN_FUZZY_SIMILARITY)
            )
        return self._fuzzy_match_cache[word]


def redact_document(
    messages: Iterable[Message], detector: SecretDetector, orthography: Orthography
) -> Iterator[RedactedMessage]:
    """Yield what may be learned of the user's own raw `messages`. The others only update `detector`."""
    for text, is_from_user in messages:
        is_secret = detector.is_secret(Turn(USER_SPEAKER if is_from_user else "", text))
        if is_from_user and not is_secret and (message := redact_message(text, orthography)):
            yield message


def redact_message(raw_text: str, orthography: Orthography) -> RedactedMessage | None:
    """Return `raw_text` split into redacted sentences, or None if no word remains."""
    text = normalize_whitespace(raw_text).strip()
    sentences = [redact_sentence(sentence) for sentence in orthography.split_sentences(text)]
    full_text = " ".join(sentences)
    if not (sentences := list(filter(WORD_PATTERN.search, sentences))):
        return None
    if REDACTION_MARKER not in full_text:
        is_eligible = " " in full_text and len(full_text) <= MAX_MESSAGE_CHARACTERS
        return RedactedMessage(sentences, full_text if is_eligible else None, make_text_key(text))
    # Sentence boundaries depend on the language, so the key is redacted without them, and without case.
    # Its digest is stored, and could confirm a guess at any number or address that was left in it.
    parts = redact_sentence(text.lower()).split(REDACTION_MARKER)
    return RedactedMessage(sentences, None, REDACTION_MARKER.join(map(make_text_key, parts)))


def redact_sentence(sentence: str) -> str:
    """Return `sentence` with `REDACTION_MARKER` in place of each span that may be private."""
    span_pattern = _load_span_pattern(bool(_DIGIT_PATTERN.search(sentence)), has_informative_case(sentence))
    chunks = span_pattern.sub(f" {REDACTION_MARKER} ", sentence).split()
    return " ".join(chunk if _is_prose(chunk) else REDACTION_MARKER for chunk in chunks)


def has_informative_case(text: str) -> bool:
    """Return whether capitals mark the names in `text`, as they do not in all caps or in title case.

    A name alone, such as "Mill Lane", is in title case too, so title case needs a capitalised function word.
    """
    if text.isupper():
        return False
    words = text.split()
    if len(words) < 2 or any(word[0].islower() for word in words):
        return True
    return _load_function_words().isdisjoint(_LETTERS_PATTERN.findall(normalize_word(text)))


def is_private(text: str, dictionary: Container[str] = ()) -> bool:
    """Return whether learning would redact part of `text`, or withhold it for having a credential keyword."""
    return REDACTION_MARKER in redact_sentence(text) or SecretDetector(dictionary).has_credential_keyword(
        text
    )


def _is_prose(chunk: str) -> bool:
    """Return whether `chunk`, a string with no whitespace, consists of ordinary words and punctuation."""
    letters = chunk.rstrip(".,?!")
    if letters.isascii() and letters.isalpha() and letters[1:] == letters[1:].lower():  # the fast path
        return len(letters) < MIN_RANDOM_CONSONANT_COUNT or (
            len(chunk) <= MAX_WORD_LETTERS and not _CONSONANT_RUN_PATTERN.search(letters)
        )
    chunk = _EMOJI_MODIFIER_PATTERN.sub("", chunk)
    return (
        len(chunk) <= MAX_WORD_LETTERS
        and bool(_PROSE_PATTERN.fullmatch(chunk))
        and not (is_code(chunk) or _RANDOM_STRING_PATTERN.search(chunk))
    )


@cache
def _load_tables() -> list[dict[str, Any]]:
    return load_language_tables("private")


@cache
def _load_function_words() -> frozenset[str]:
    return frozenset(
        word for table in _load_tables() for word in table.get("terms", {}).get("function_word", "").split()
    )


@cache
def _load_keyword_rules() -> KeywordRules:
    patterns: dict[str, str] = {}  # keyword without spaces -> pattern with optional spaces
    exceptions: list[str] = []
    for table in _load_tables():
        for keyword in table.get("secrets", ()):
            parts = list(map(strip_diacritics, _LETTERS_PATTERN.findall(keyword)))
            patterns["".join(parts)] = " ?".join(parts)
        exceptions += table.get("exceptions", ())
    embeddable = (keyword for keyword in patterns if len(keyword) >= MIN_EMBEDDED_KEYWORD_LETTERS)
    return KeywordRules(
        keyword_pattern=regex.compile(rf"\b(?:{'|'.join(patterns.values())})\b|{'|'.join(embeddable)}"),
        exception_pattern=regex.compile(rf"\b(?:{'|'.join(exceptions)})\b"),
        fuzzy_keywords=[keyword for keyword in patterns if len(keyword) >= MIN_FUZZY_KEYWORD_LETTERS],
    )


@cache
def _load_span_pattern(has_digit: bool, has_names: bool) -> regex.Pattern[str]:
    """Return the regex that finds addresses and spelled-out numbers in any language.

    Without `has_digit` it omits the patterns that need one, which makes it much faster. Without `has_names`,
    a capital is no evidence of a name, and the towns after an address end at the first function word.
    """
    built_in_terms = dict(_BUILT_IN_TERMS)
    if not has_names:
        function_words = "|".join(sorted(_load_function_words()))
        built_in_terms |= {"name": "(?!)", "towns": rf"(?:,? (?!(?:{function_words})\b)\w[\w'-]*)*"}
    patterns = []
    for table in _load_tables():
        terms = {term: rf"(?:{'|'.join(words.split())})\b" for term, words in table.get("terms", {}).items()}
        patterns += [
            _expand_terms(pattern, built_in_terms | terms)
            for pattern in table.get("patterns", ())
            if has_digit or "{number}" not in pattern
        ]
    return regex.compile(rf"\b(?=\w)(?:{'|'.join(patterns)})", regex.I)


def _expand_terms(pattern: str, terms: dict[str, str]) -> str:
    """Return `pattern` with each placeholder, such as `{street}`, replaced by its regex in `terms`."""
    return regex.sub(r"(?<!\\[pP])\{([a-z_]+)\}", lambda match: f"(?:{terms[match[1]]})", pattern)
