"""A request after parsing, together with the profile's data for its cursor."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from string import punctuation
from typing import Self

from predictor.language.language import Language
from predictor.profile.entries import ProfileEntry
from predictor.profile.personalization import Personalization
from predictor.profile.profile import Profile
from predictor.request import Request
from predictor.results import Suggestion, insert_pick
from predictor.spelling.key_events import KeyEvent, Layout, build_key_events, build_layout
from predictor.text.normalization import TOKEN_PATTERN, normalize_apostrophes, normalize_word
from predictor.text.parser import ParsedInput, parse_after_text, parse_input


@dataclass(frozen=True)
class Query:
    """Everything that one search depends on, apart from the model."""

    request: Request
    language: Language
    layout: Layout  # the request's key positions, or else the language's
    parsed: ParsedInput
    personalization: Personalization

    @classmethod
    def from_request(cls, request: Request, language: Language, profile: Profile) -> Self:
        """Parse the text of `request` in `language`, and read what `profile` holds for that cursor."""
        parsed = parse_input(request.text, language.orthography)
        if (request.history or request.topic) and parsed.context[-1:] in ("", "\n"):
            parsed = replace(parsed, has_leading_space=True)  # the word follows the user's speaker label
        if request.after:
            parsed = parse_after_text(parsed, request.after, has_taps=bool(request.taps))
        layout = build_layout(language.keyboard_rows) if request.keys is None else request.keys
        taps = build_key_events("", request.taps, layout)
        return cls(request, language, layout, parsed, profile.get_personalization(language, parsed, taps))

    @property
    def key_events(self) -> list[KeyEvent]:
        """The key events of the current word: its typed letters, and then its taps."""
        return build_key_events(self.parsed.prefix, self.request.taps, self.layout)

    @cached_property
    def entries(self) -> list[ProfileEntry]:
        """The profile's entries that match the prefix and the taps, and are not excluded."""
        truncated = [(entry, self._truncate_entry(entry.text)) for entry in self.personalization.entries]
        allowed = self.remove_excluded([text for _, text in truncated if text])
        return [replace(entry, text=text) for entry, text in truncated if text in allowed]

    @property
    def message_suggestions(self) -> list[Suggestion]:
        """The completions of the user's stored messages. Inside a non-word they are offered as words."""
        entries = () if self.parsed.is_non_word else self.entries
        return [Suggestion(entry.text, entry.probability) for entry in entries if entry.is_message]

    def apply_pick(self, pick: str) -> Request:
        """Return the request that a keyboard would send after the user picks `pick`."""
        text = insert_pick(self.request.text, pick, self.parsed.prefix, self.parsed.space_before)
        return replace(self.request, text=text, taps=(), after=self._text_after_word)

    def remove_excluded(self, texts: Collection[str]) -> set[str]:
        """Return the `texts` that neither equal nor start with a word or phrase of `request.exclude`."""
        if not (texts and self.request.exclude):
            return set(texts)
        excluded = set(map(self.split_words, self.request.exclude))
        return {
            text
            for text, words in zip(texts, map(self.split_words, texts), strict=True)
            if not any(words[: length + 1] in excluded for length in range(len(words)))
        }

    def can_suggest(self, spelling: str, typed_letter_count: int = 0) -> bool:
        """Return whether `spelling` is a known word that may be shown after `typed_letter_count` letters."""
        word, lexicon = normalize_word(spelling), self.language.lexicon
        return (
            (lexicon is None or word in lexicon or word in self.personalization.user_words)
            and word != self.parsed.next_word
            and self.personalization.is_allowed(word, typed_letter_count)
        )

    def get_spelling(self, word: str) -> str:
        """Return the dictionary's spelling of the normalized `word`, or else the user's, or else `word`."""
        user_words = self.personalization.user_words
        return self.language.dictionary.get_spelling(word) or user_words.get_spelling(word) or word

    def split_words(self, text: str) -> tuple[str, ...]:
        """Return the normalized words and numbers of `text`. A text with neither counts as one word."""
        normalized = normalize_word(text)
        if any(map(str.isdigit, normalized)):  # so that "Flat 1" and "Flat 2" differ
            return tuple(TOKEN_PATTERN.findall(normalized)) or (normalized,)
        return tuple(self.language.orthography.extract_words(normalized)) or (normalized,)

    def apply_case(self, spelling: str) -> str:
        """Return `spelling` with the capitals and the apostrophe style that the cursor requires."""
        return self.language.orthography.apply_case(normalize_apostrophes(spelling), self.parsed.case_style)

    def to_model_text(self, text: str) -> str:
        """Return the suggestion `text` as the model reads it in a prompt: spaced, and not in all caps."""
        if self.parsed.is_all_caps:
            style = self.parsed.case_style._replace(is_all_caps=False, prefix="")
            text = self.language.orthography.apply_case(text.lower(), style)
        return " " * self.parsed.has_leading_space + normalize_apostrophes(text)

    @property
    def _text_after_word(self) -> str:
        return self.request.after.removeprefix(self.parsed.suffix)

    def _truncate_entry(self, text: str) -> str:
        """Cut the entry `text` before the word that already follows the cursor, if it contains that word."""
        after = self._text_after_word
        if not (after.startswith(" ") and after.strip()):
            return text
        next_word = normalize_word(after.split()[0].strip(punctuation))
        parts = takewhile(lambda part: normalize_word(part.strip(punctuation)) != next_word, text.split(" "))
        return " ".join(parts)
