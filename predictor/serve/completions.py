"""Word completion for the protocols that send the context and the prefix separately and expect lower case."""

import time
import unicodedata
from collections.abc import Mapping, Sequence

import regex

from predictor import Predictor
from predictor.language.language import load_language
from predictor.search.deadline import StopCallback

DEFAULT_WORD_PATTERN = regex.compile(r"\p{L}+(?:'\p{L}+)*")
MAX_WORD_BYTES = 128
MAX_SEARCH_COUNT = 4
_OPENING_PUNCTUATION = '-/([{"“‘'  # a word follows these characters with no space


def complete_word(
    predictor: Predictor,
    before: str,
    prefix: str,
    limit: int,
    *,
    deadline_ms: float,
    word_pattern: regex.Pattern[str] = DEFAULT_WORD_PATTERN,
    client_adds_space: bool = True,
    exclude: Sequence[str] = (),
    keys: Mapping[str, tuple[float, float]] | None = None,
    language: str | None = None,
    stop: StopCallback = None,
) -> dict[str, float]:
    """Return up to `limit` lower-case completions of `prefix` with their probabilities, best first.

    If the predictor suggests words that the client cannot accept, the search is repeated without them. These
    clients append a space to every selected word, so an elision such as "l'" is never returned alone, only
    as the typed start of a longer word.

    Args:
        before: The text before `prefix`.
        deadline_ms: The time limit for all searches together.
        word_pattern: The pattern that every word must match in full.
        client_adds_space: Whether the client inserts a missing space before a selected word. If it does not,
            no words are returned where one is needed, as after "hello,".
        keys: Key positions, which enable corrections. Without them every word starts with exactly `prefix`,
            which `Predictor.predict` does not guarantee: it completes "dont" to "don't".
        exclude, language, stop: As for `Predictor.predict`.
    """
    orthography = (load_language(language) if language else predictor.language).orthography
    *typed_elisions, prefix = orthography.split_elisions(prefix)
    elided_prefix = "".join(typed_elisions)
    deadline_time = time.monotonic() + deadline_ms / 1000
    needs_space = not (
        not before
        or before[-1].isspace()
        or before[-1] in _OPENING_PUNCTUATION
        or _normalize_for_client(before).endswith((*orthography.elisions, *orthography.inverted_marks))
    )
    can_add_space = bool(client_adds_space or elided_prefix or prefix)
    if needs_space and not can_add_space:
        return {}
    text = before + " " * needs_space + elided_prefix + prefix
    required_prefix = "" if keys else _normalize_for_client(elided_prefix + prefix)

    def is_acceptable(word: str) -> bool:
        return (
            word.startswith(required_prefix)
            and bool(word_pattern.fullmatch(word))
            and len(word.encode()) <= MAX_WORD_BYTES
        )

    excluded_words = [
        *(_normalize_for_client(word).removeprefix(_normalize_for_client(elided_prefix)) for word in exclude),
        *orthography.elisions,
    ]
    completions: dict[str, float] = {}
    for _ in range(MAX_SEARCH_COUNT if limit else 0):
        prediction = predictor.predict(
            text,
            limit,
            exclude=excluded_words,
            deadline_ms=max(0.0, deadline_time - time.monotonic()) * 1000,
            corrections=bool(keys),
            keys=keys or None,
            language=language,
            stop=stop,
        )
        if prediction.space_before and not can_add_space:
            break
        if keys and prediction.prefix != prefix:
            break  # the predictor parsed a different prefix, so a correction would replace the wrong letters
        accepted = {
            word: suggestion.probability
            for suggestion in prediction.suggestions
            if is_acceptable(word := _normalize_for_client(elided_prefix + suggestion.text))
        }
        # A search that timed out can find fewer words than the previous one.
        completions = max(accepted, completions, key=len)
        if prediction.timed_out or len(accepted) == len(prediction.suggestions):
            break
        excluded_words += [
            word for word in prediction.words if _normalize_for_client(elided_prefix + word) not in accepted
        ]
    return completions


def _normalize_for_client(text: str) -> str:
    """Return `text` in lower case and Unicode NFC, with ASCII apostrophes."""
    return unicodedata.normalize("NFC", text.lower()).replace("’", "'")
