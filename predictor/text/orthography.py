"""A language's writing conventions: elisions, sentence boundaries and capitalization."""

from collections.abc import Callable
from typing import NamedTuple

import regex

from predictor.text.normalization import (
    APOSTROPHES,
    WORD_PATTERN,
    normalize_apostrophes,
    normalize_word,
    strip_diacritics,
)

# How far before a word to search for the end of the previous sentence: more punctuation than anyone types.
SENTENCE_LOOKBEHIND_CHARACTERS = 32

_LETTER_PATTERN = regex.compile(r"\p{L}")
_WORD_AND_APOSTROPHE_PATTERN = regex.compile(rf"{WORD_PATTERN.pattern}[{APOSTROPHES}]?")
_THROUGH_APOSTROPHE_PATTERN = regex.compile(rf"[^{APOSTROPHES}]++.")
# (?r) matches backwards from the end of the text.
_UNCLOSED_QUOTE_PATTERN = regex.compile(r"""(?r)(?<![^\s(\[{"“—–])'\p{L}(?:[^'\n]|'(?=\p{L}))*""")
_LETTERLESS_LINE_END_PATTERN = regex.compile(r"\P{L}*?(?:\n|\Z)")

_UPPERCASE_WORD_REGEX = r"(?<![\p{L}\p{M}'])\p{Lu}[\p{Lu}\p{M}']*+(?!\p{L})"
_UPPERCASE_RUN_PATTERN = regex.compile(rf"{_UPPERCASE_WORD_REGEX}(?:[^\p{{L}}\n]+{_UPPERCASE_WORD_REGEX})*")
_UPPERCASE_PAIR_PATTERN = regex.compile(r"\p{Lu}\p{Lu}")
_UPPERCASE_CONSONANTS_PATTERN = regex.compile(r"[B-DF-HJ-NP-TV-XZ]{2,}")
_PLURAL_ACRONYM_PATTERN = regex.compile(r"\p{Lu}{2,}s")


class CaseStyle(NamedTuple):
    """The fields of a `ParsedInput` that determine the case and the apostrophes of a suggestion."""

    prefix: str
    is_all_caps: bool
    is_sentence_start: bool
    apostrophe: str


class Orthography:
    """The writing conventions of one language. Its methods expect the output of `normalize_whitespace`.

    Every parameter but the first is a key of the `[orthography]` table in language.toml. Lists are strings
    with whitespace between their items.

    Args:
        get_spelling: Returns the dictionary's spelling of a normalized word, or None if it has none.
        abbreviations: Words after which a full stop need not end the sentence.
        acronyms: Words whose capitals do not indicate all-caps text.
        capitalised: Words that are always capitalized, such as "I".
        units: Regular expressions that are treated like `abbreviations`, even directly after a digit.
        contracted: Regular expressions for words after which an apostrophe starts a contraction, even inside
            single quotes.
        possessive: Regular expressions for words after which an apostrophe ends the word.
        elisions: Words such as "l'" that end with an apostrophe and take no space before the next word.
        inverted: The characters that open a question or an exclamation, such as "¿".
        opening_quotes: The characters that open a quotation.
    """

    def __init__(
        self,
        get_spelling: Callable[[str], str | None],
        abbreviations: str,
        acronyms: str,
        capitalised: str = "",
        units: str = "",
        contracted: str = "",
        possessive: str = "",
        elisions: str = "",
        inverted: str = "",
        opening_quotes: str = "“„«‹",
    ) -> None:
        self.elisions = frozenset(elisions.split())
        self.inverted_marks = inverted
        self.capitalized_words = {word.lower(): word for word in capitalised.split()}
        # Matches backwards over the opening brackets and quotes before a word, but not the "(" of ":(".
        self.opening_punctuation_pattern = regex.compile(
            rf"""(?r)(?:[(\[{{¿¡{opening_quotes}](?<![:;]-?\()"""
            r"""|(?<=(?:^|[\s(\[{“—–])["'`*_]*)["'`*_]){0,8}"""
        )
        self._get_spelling = get_spelling
        self._acronyms = frozenset(acronyms.split())
        self._contraction_stem_pattern = regex.compile(_build_alternation(contracted))
        self._possessive_pattern = regex.compile(_build_alternation(possessive))

        # Only unambiguous terminators count. A full stop after an abbreviation, a unit, an initial or another
        # full stop is ambiguous, as is a "?" or "!" before a closing quote; there the model chooses the case.
        closing_quotes = "".join(quote for quote in "”“»«" if quote not in opening_quotes)
        initial_regex = "".join(f"(?!{word})" for word in capitalised.split() if len(word) == 1) + r"\p{L}"
        abbreviation_regex = (
            rf"(?<!\p{{N}})(?:{_build_alternation(abbreviations)}|{initial_regex})"
            rf"|{_build_alternation(units)}"
        )
        self._terminator_regex = (
            rf"(?:(?<!\.|(?<![\p{{L}}\p{{M}}'])(?:{abbreviation_regex}))\.(?!\.)"
            rf"""|[!?。！？](?![!?]*(?:["')]| ?[{closing_quotes}])))"""
        )
        self._sentence_start_pattern = regex.compile(
            rf"(?r)(?:\A|\n|{self._terminator_regex})(?:[^\p{{L}}\p{{N}},;:.!?\n]|[:;]-?[()DP])*"
        )

    def split_elisions(self, word: str) -> list[str]:
        """Return the leading elisions of `word`, followed by its remainder, which may be empty.

        In French, "qu'j'ai" gives ["qu'", "j'", "ai"], and "l'" gives ["l'", ""].
        """
        elisions, start = [], 0
        while (match := _THROUGH_APOSTROPHE_PATTERN.match(word, start)) and (
            normalize_word(match[0]) in self.elisions
        ):
            elisions.append(match[0])
            start = match.end()
        return [*elisions, word[start:]]

    def extract_words(self, text: str) -> list[str]:
        """Return the words of `text`, counting each elision, with its apostrophe, as a separate word."""
        if not self.elisions:
            return WORD_PATTERN.findall(text)
        words = _WORD_AND_APOSTROPHE_PATTERN.findall(text)
        parts = (part for word in words for part in self.split_elisions(word) if part)
        return [part if normalize_word(part) in self.elisions else part.rstrip(APOSTROPHES) for part in parts]

    def apostrophe_ends_word(self, preceding_text: str, word: str) -> bool:
        """Return whether an apostrophe after `word` ends the word, rather than starting a contraction.

        It does if it marks a possessive, or if it closes a single quote that `preceding_text` opened.
        """
        if self._possessive_pattern.fullmatch(word):
            return True
        if self._contraction_stem_pattern.fullmatch(word):
            return False
        return _UNCLOSED_QUOTE_PATTERN.match(preceding_text + word) is not None

    def starts_sentence(self, text: str, position: int) -> bool:
        """Return whether a word at index `position` of `text` is unambiguously the first of a sentence."""
        search_start = max(0, position - SENTENCE_LOOKBEHIND_CHARACTERS)
        return self._sentence_start_pattern.match(text, search_start, position) is not None

    def split_sentences(self, text: str) -> list[str]:
        """Return the non-empty sentences of `text`, split at newlines and after unambiguous terminators."""
        sentences = regex.split(rf"""\n|(?<={self._terminator_regex}["'”)]*) """, text)
        return [sentence for sentence in sentences if sentence]

    def is_dictionary_spelling(self, word: str) -> bool:
        """Return whether `word` is spelled exactly as in the dictionary, or is that spelling capitalized."""
        spelling = self._get_spelling(normalize_word(word))
        return spelling is not None and word in (spelling, spelling.capitalize())

    def normalize_all_caps(self, text: str) -> tuple[str, bool]:
        """Return (`text` with its all-caps runs in sentence case, whether `text` ends in such a run)."""
        if not _UPPERCASE_PAIR_PATTERN.search(text):
            return text, False
        last_run_end = 0

        def convert_run(run: regex.Match[str]) -> str:
            nonlocal last_run_end
            if not self._is_all_caps_run(text, run):
                return run[0]
            last_run_end = run.end()
            return WORD_PATTERN.sub(
                lambda word: self._to_sentence_case(
                    word[0], self.starts_sentence(text, run.start() + word.start())
                ),
                run[0],
            )

        normalized_text = _UPPERCASE_RUN_PATTERN.sub(convert_run, text)
        return normalized_text, last_run_end > 0 and not _LETTER_PATTERN.search(text, last_run_end)

    def apply_case(self, spelling: str, style: CaseStyle) -> str:
        """Return the word or phrase `spelling` with the capitals and apostrophes that `style` requires.

        Capitals are added and never removed: for words such as "I", at the start of a sentence, where the
        user typed them, and throughout in all-caps text.
        """
        text = " ".join(self.capitalized_words.get(word, word) for word in spelling.split(" "))
        if style.is_all_caps:
            text = text if _PLURAL_ACRONYM_PATTERN.fullmatch(text) else text.upper()
        else:
            if style.prefix != style.prefix.lower():
                text = _copy_typed_capitals(text, normalize_apostrophes(style.prefix).replace("'", ""))
            if style.is_sentence_start and text.partition(" ")[0].islower():  # "iPad" is unchanged
                text = text[0].title() + text[1:]
        return text.replace("'", style.apostrophe)

    def _is_all_caps_run(self, text: str, run: regex.Match[str]) -> bool:
        """Return whether `run`, a sequence of upper-case words in `text`, was typed in all caps.

        Acronyms and single letters are no evidence. Two other words suffice. So does one, if it is in the
        dictionary, `run` starts a sentence, and no letter follows `run` on its line.
        """
        words = [
            word for word in WORD_PATTERN.findall(run[0]) if len(word) > 1 and not self._is_acronym(word)
        ]
        if len(words) != 1:
            return len(words) > 1
        return bool(
            self.starts_sentence(text, run.start())
            and _LETTERLESS_LINE_END_PATTERN.match(text, run.end())
            and self._get_spelling(normalize_word(words[0]))
        )

    def _is_acronym(self, word: str) -> bool:
        """Return whether upper-case `word` is a listed acronym, all consonants, or so in the dictionary."""
        return bool(
            word in self._acronyms
            or _UPPERCASE_CONSONANTS_PATTERN.fullmatch(word)
            or self._get_spelling(normalize_word(word)) == word
        )

    def _to_sentence_case(self, word: str, is_sentence_start: bool) -> str:
        if self._is_acronym(word):
            return word
        if is_sentence_start:
            return word.capitalize()
        return self.capitalized_words.get(word.lower(), word.lower())


def _build_alternation(patterns: str) -> str:
    """Return a case-insensitive regular expression that matches any of the space-separated `patterns`."""
    return f"(?i:{'|'.join(patterns.split()) or '(?!)'})"


def _copy_typed_capitals(text: str, typed_letters: str) -> str:
    """Return `text` with a capital at each position where `typed_letters` has one, skipping apostrophes.

    An initial capital is always copied, even if its letter was a typo. A later capital is copied only if
    `text` has the same letter at that position.
    """
    characters = list(text)
    letter_indices = (index for index, character in enumerate(text) if character != "'")
    for index, letter in zip(letter_indices, typed_letters, strict=False):
        if letter.isupper() and (index == 0 or strip_diacritics(letter) == strip_diacritics(text[index])):
            characters[index] = text[index].title()
    return "".join(characters)
