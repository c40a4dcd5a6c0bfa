"""Normalization of text, extraction of its words, and the keys by which words are compared.

A word has four derived forms. For "Zoë’s":

- the *normalized word* is "zoë's". Two spellings are the same word if their normalized words are equal.
- the *decomposed word* has each diacritic as a separate character after its letter.
- the *sort key* is the decomposed word in UTF-8.
- the *match key* is "zoes": the letters that the user must type.
"""

import unicodedata
from typing import Literal

import regex

APOSTROPHES = "'’‘ʼ´`"
LETTER_CLASS = r"[^\P{L}ʼℹ]"  # excludes an apostrophe and an emoji that Unicode classifies as letters
WORD_PATTERN = regex.compile(rf"{LETTER_CLASS}(?:[{APOSTROPHES}]?{LETTER_CLASS}|\p{{M}})*")
TOKEN_PATTERN = regex.compile(rf"{WORD_PATTERN.pattern}|\p{{N}}+")  # a word or a run of digits

# A *chunk* is a run of characters delimited by whitespace, em dashes, ellipses or emoji. Each chunk is
# classified as a whole, as either prose or code.
CHUNK_PATTERN = regex.compile(r"[^\s—…\p{Extended_Pictographic}]+")
_CODE_PATTERN = regex.compile(
    r"""
      [@\\] | \#(?:\p{L}|$) | \p{Sc}              # email address, handle, Windows path, hashtag, price
    | \p{N}(?!\p{N}|-\p{L}|-$) | \p{L}-?\p{N}     # number or alphanumeric string, but not "10-minute"
    | :// | ^\W?(?i:www\.|https?:|mailto:)        # URL
    | ^[("]?[~.]*/\p{L}                           # path
    | [\p{L}\p{M}]\.\p{Ll}                        # host or file name
    | (?<![\p{L}\p{M}'’])(?!I)\p{L}\.\p{L}        # initials
    | \p{L}[_=%^&*+~|<>]+\p{L}                    # identifier, password
    | ^[:;]-?\p{L}$                               # emoticon
    """,
    regex.VERBOSE,
)

# ANSI colour codes and control characters, except the two zero-width joiners, which words and emoji need.
_INVISIBLE_PATTERN = regex.compile(r"\x1b\[[0-9;]*m|[\p{Cc}\p{Cf}\p{Cs}](?<![\s\u200c\u200d])")
_APOSTROPHE_VARIANT_PATTERN = regex.compile(r"[’‘ʼ]|(?<=\p{L})[´`](?=\p{L})")
# Canonical ordering of a run of combining marks takes quadratic time. Unicode's stream-safe format allows 30.
_EXCESS_MARKS_PATTERN = regex.compile(r"\p{M}{30}\K\p{M}+")

# Tables for `str.translate`.
_APOSTROPHE_TABLE = str.maketrans(dict.fromkeys(APOSTROPHES, "'"))
# Letters that NFD does not decompose.
_DECOMPOSITION_TABLE = str.maketrans(
    {"ø": "o\u0338", "ł": "l\u0337", "đ": "d\u0335", "ı": "i\u0307", "œ": "oe"}
)
# Deletes apostrophes and combining diacritics. Other marks, such as Indic vowel signs, must be typed.
_DIACRITIC_DELETION_TABLE = dict.fromkeys([ord("'"), *range(0x300, 0x370)])


def normalize_unicode(form: Literal["NFC", "NFD"], text: str) -> str:
    """Return `text` in the Unicode normalization form `form`.

    Runs of combining marks are truncated to 30 first, so that the time is linear in the length of `text`.
    """
    return unicodedata.normalize(form, text if text.isascii() else _EXCESS_MARKS_PATTERN.sub("", text))


def normalize_apostrophes(text: str) -> str:
    """Return `text` in NFC, with every kind of apostrophe replaced by the ASCII one."""
    return normalize_unicode("NFC", text).translate(_APOSTROPHE_TABLE)


def normalize_whitespace(text: str) -> str:
    """Return `text` in NFC, with collapsed whitespace, ASCII apostrophes and no invisible characters.

    Each run of whitespace becomes one newline if it contains a line break, and otherwise one space. Leading
    whitespace is removed; trailing whitespace is collapsed like any other run.
    """
    if not (text.isascii() and text.isprintable() and "`" not in text):
        visible_text = _INVISIBLE_PATTERN.sub("", text)
        text = normalize_unicode("NFC", _APOSTROPHE_VARIANT_PATTERN.sub("'", visible_text))
    # The sentinel "$" preserves trailing whitespace.
    lines = (" ".join(line.split()) for line in (text + "$").splitlines())
    return "\n".join(filter(None, lines))[:-1]


def normalize_word(word: str) -> str:
    """Return the form that all spellings of `word` have in common: NFC, case-folded, ASCII apostrophes."""
    if word.isascii():
        return word.lower().replace("`", "'")
    return normalize_apostrophes(normalize_unicode("NFD", word).casefold())


def decompose_word(text: str) -> str:
    """Return the normalized form of `text`, with each diacritic as a separate character after its letter.

    The function distributes over concatenation, so it can be applied to the parts of a word separately.
    """
    if text.isascii():
        return normalize_word(text)
    return unicodedata.normalize("NFD", normalize_word(text)).translate(_DECOMPOSITION_TABLE)


def make_sort_key(text: str) -> bytes:
    """Return `decompose_word(text)` in UTF-8: the key by which the search's tries order words and pieces."""
    return decompose_word(text).encode(errors="replace")


def strip_diacritics(word: str) -> str:
    """Return the match key of `word`: its normalized form without diacritics or apostrophes."""
    return decompose_word(word).translate(_DIACRITIC_DELETION_TABLE)


def make_text_key(text: str) -> str:
    """Return the match key of a multi-word `text`: its letters and digits, without case or diacritics."""
    return strip_diacritics("".join(TOKEN_PATTERN.findall(text)))


def is_code(chunk: str) -> bool:
    """Return whether `chunk` is not prose but an address, URL, path, number, identifier or the like."""
    return _CODE_PATTERN.search(chunk) is not None


def extract_words(text: str) -> list[str]:
    """Return the words of `text` as they are spelled, skipping every chunk for which `is_code` is true."""
    words = []
    for token in text.split():
        stripped_token = token.rstrip(".,?!")
        if stripped_token.isascii() and stripped_token.isalpha():  # fast path for nearly every token
            words.append(stripped_token)
            continue
        for chunk in CHUNK_PATTERN.findall(token):
            if not is_code(chunk):
                words += WORD_PATTERN.findall(chunk)
    return words


def extract_normalized_words(text: str) -> list[str]:
    """Return every word of `text` in normalized form, including words inside URLs and other code."""
    return normalize_word(" ".join(WORD_PATTERN.findall(text))).split()


def append_space(word: str) -> str:
    """Return `word` with a trailing space, unless it ends with an apostrophe, as the elision "l'" does."""
    return word if word.endswith(tuple(APOSTROPHES)) else word + " "
