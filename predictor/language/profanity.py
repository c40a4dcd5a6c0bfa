"""The profanity filter, and the inflection rules that extend its word lists and the user's blocklist."""

from collections.abc import Container, Mapping, Sequence
from itertools import product
from typing import Any, Literal

import regex

from predictor.text.normalization import normalize_word

FilterLevel = Literal["standard", "child", "off"]  # not a `type` statement, which `get_args` cannot inspect

MIN_SENSITIVE_PREFIX_LETTERS = 3  # a shorter prefix of a sensitive word may be intended as another word
MAX_PHRASE_CONTEXT_WORDS = 3  # the most words that may precede the last word of a phrase in filter.toml
MIN_INFLECTED_WORD_LETTERS = 3  # a shorter word mostly inflects to unrelated words, as "us" does to "using"

# By filter level: the categories (tables of filter.toml) whose words are never suggested.
_BLOCKED_CATEGORIES = {"standard": {"slurs"}, "child": {"slurs", "swearing", "sexual"}}

type _SuffixRule = tuple[regex.Pattern[str], list[str]]  # a pattern for a word's end, and its replacements


class Inflections:
    """Rule-based inflection of normalized words. The parameters are the keys of inflections.toml."""

    def __init__(
        self, possessive: str, plurals: Sequence[Sequence[str]], paradigms: Sequence[Sequence[str]]
    ) -> None:
        self.possessive = possessive
        self._plural_rules = _compile_suffix_rules(plurals)
        self._paradigm_rules = _compile_suffix_rules(paradigms)

    def generate_plurals(self, noun: str) -> set[str]:
        """Return the output of every plural rule that matches `noun`. Some of it may not be real words."""
        return {form for forms in _apply_suffix_rules(self._plural_rules, noun) for form in forms}

    def add_possessives(self, words: set[str]) -> set[str]:
        """Return a new set that contains `words` and the possessive of each."""
        return words | {word + self.possessive for word in words}

    def generate_forms(self, word: str, dictionary: Container[str]) -> set[str]:
        """Return `word`, its plurals, its other inflected forms, and the possessives of all of these.

        A paradigm rule contributes only if `dictionary` contains every form that the rule generates.
        """
        words = {word}
        if len(word) >= MIN_INFLECTED_WORD_LETTERS:
            words |= self.generate_plurals(word)
            for forms in _apply_suffix_rules(self._paradigm_rules, word):
                if all(form in dictionary for form in forms):
                    words.update(forms)
        return self.add_possessives(words)


class ProfanityFilter:
    """Decides whether a normalized word may be suggested.

    At each filter level, a listed word is either *blocked* (never suggested) or *sensitive* (suggested only
    after `MIN_SENSITIVE_PREFIX_LETTERS` of its letters are typed).

    Args:
        categories: The tables of a language's filter.toml, by name.
        inflections: Generates the plurals and possessives of the listed words.
    """

    def __init__(self, categories: Mapping[str, Mapping[str, Any]], inflections: Inflections) -> None:
        words_by_category = {name: _expand_category(table, inflections) for name, table in categories.items()}
        self.listed_words = frozenset[str]().union(*words_by_category.values())
        self.blocked_words_by_level = {
            level: frozenset[str]().union(*(words_by_category[name] for name in names))
            for level, names in _BLOCKED_CATEGORIES.items()
        }
        self._substring_patterns = {
            name: regex.compile("|".join(normalize_word(table["parts"]).split()))
            for name, table in categories.items()
            if "parts" in table
        }
        # By the last word of a sensitive phrase: the word sequences after which it completes the phrase.
        self._phrase_contexts: dict[str, set[tuple[str, ...]]] = {}
        for phrase in categories["sensitive"].get("phrases", ()):
            alternatives = (position.split("|") for position in normalize_word(phrase).split())
            for *context, last_word in product(*alternatives):
                self._phrase_contexts.setdefault(last_word, set()).add(tuple(context))

    def is_allowed(
        self,
        word: str,
        typed_letter_count: int,
        preceding_words: Sequence[str] = (),
        level: FilterLevel = "standard",
    ) -> bool:
        """Return whether `word` may be suggested at `level` once `typed_letter_count` letters are typed.

        `word` is also sensitive if it completes a listed phrase after the normalized `preceding_words`.
        """
        if level == "off":
            return True
        matched_categories = {
            name for name, pattern in self._substring_patterns.items() if pattern.search(word)
        }
        if word in self.blocked_words_by_level[level] or matched_categories & _BLOCKED_CATEGORIES[level]:
            return False
        if typed_letter_count >= MIN_SENSITIVE_PREFIX_LETTERS:
            return True
        contexts = self._phrase_contexts.get(word)
        completes_phrase = contexts and any(
            tuple(preceding_words[-length:]) in contexts for length in range(1, MAX_PHRASE_CONTEXT_WORDS + 1)
        )
        return not (completes_phrase or matched_categories or word in self.listed_words)


def _expand_category(table: Mapping[str, Any], inflections: Inflections) -> set[str]:
    """Return the normalized words of a `table` of filter.toml, with their plurals and possessives."""
    nouns, others = (normalize_word(table[key]).split() for key in ("nouns", "others"))
    return inflections.add_possessives({*nouns, *others}.union(*map(inflections.generate_plurals, nouns)))


def _compile_suffix_rules(rules: Sequence[Sequence[str]]) -> list[_SuffixRule]:
    return [(regex.compile(pattern), replacements) for pattern, *replacements in rules]


def _apply_suffix_rules(rules: list[_SuffixRule], word: str) -> list[list[str]]:
    """Return, for each of `rules` that matches `word`, the list of forms that the rule generates."""
    return [
        [pattern.sub(replacement, word, 1) for replacement in replacements]
        for pattern, replacements in rules
        if pattern.search(word)
    ]
