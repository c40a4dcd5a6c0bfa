"""The validated arguments of a prediction, and the definition of each field."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from predictor.errors import InputError
from predictor.spelling import key_events
from predictor.spelling.key_events import Layout, ParsedTaps
from predictor.text.parser import (
    MAX_AFTER_CHARACTERS,
    MAX_TOPIC_CHARACTERS,
    Turn,
    get_unabridged_history,
    parse_history,
    truncate_history,
    truncate_text,
)
from predictor.validation import validate_integer, validate_string, validate_strings

MAX_LIMIT = 32  # suggestions; more than any keyboard shows
MAX_EXCLUDE_CHARACTERS = 1 << 18  # tens of thousands of words; each cached result holds a copy
# These two keep `rank` within the default deadline.
MAX_CANDIDATES = 64
MAX_CANDIDATE_CHARACTERS = 128


@dataclass(frozen=True, slots=True)
class Request:
    """The arguments that determine a result, given the profile. It is hashable, and keys the result cache."""

    text: str = ""  # truncated to the end that the parser reads
    limit: int = 5
    history: tuple[Turn, ...] = ()  # truncated to the turns that the prompt holds
    unabridged_history: tuple[Turn, ...] = ()  # ends with the same turns; only for detecting secrets
    topic: str = ""
    taps: ParsedTaps = ()
    after: str = ""  # truncated to MAX_AFTER_CHARACTERS
    phrases: bool = False
    exclude: tuple[str, ...] = ()
    corrections: bool = True
    keys: Layout | None = None  # None for the language's
    candidates: tuple[str, ...] = ()
    language: str | None = None  # None for the predictor's

    @classmethod
    def from_arguments(cls, **arguments: object) -> Self:
        """Validate a caller's keyword `arguments`, raising `InputError`. None omits an optional field."""
        provided = {
            name: value for name, value in arguments.items() if not (value is None and FIELDS[name].optional)
        }
        values = {name: FIELDS[name].validate(value) for name, value in provided.items()}
        if turns := values.get("history"):
            values["history"] = truncate_history(turns)
            values["unabridged_history"] = get_unabridged_history(turns, len(values["history"]))
        return cls(**values)


class Field(NamedTuple):
    """The schema of one field of a `Request`, shared by the Python API and the wire protocols."""

    json_type: Any
    description: str
    validate: Callable[[Any], Any]  # converts a caller's value to the stored one, or raises InputError
    optional: bool = True


def _parse_exclude(value: object) -> tuple[str, ...]:
    texts = validate_strings("exclude", value)
    if sum(map(len, texts)) + len(texts) > MAX_EXCLUDE_CHARACTERS:
        raise InputError(f"exclude must hold at most {MAX_EXCLUDE_CHARACTERS:,} characters")
    return tuple(texts)


def _parse_candidates(value: object) -> tuple[str, ...]:
    texts = validate_strings("candidates", value)
    if len(texts) > MAX_CANDIDATES or any(len(candidate) > MAX_CANDIDATE_CHARACTERS for candidate in texts):
        raise InputError(
            f"candidates must hold at most {MAX_CANDIDATES} texts of {MAX_CANDIDATE_CHARACTERS} characters"
        )
    return tuple(texts)


FIELDS: Mapping[str, Field] = {
    "text": Field(
        str,
        "All the text before the cursor.",
        lambda text: truncate_text(validate_string("text", text)),
        False,
    ),
    "limit": Field(
        int,
        f"The most suggestions to return, up to {MAX_LIMIT}.",
        lambda n: validate_integer("limit", n, 1, MAX_LIMIT),
        False,
    ),
    "history": Field(
        list[dict[Literal["speaker", "text"], str]],
        'The turns before the text, oldest first. The user is the speaker "me".',
        parse_history,
    ),
    "topic": Field(
        str,
        "A title, a few words or a short passage.",
        lambda text: validate_string("topic", text).strip()[:MAX_TOPIC_CHARACTERS],
    ),
    "taps": Field(
        list[str | dict[str, float] | tuple[float, float]],
        "The presses that follow the text: equally likely letters, letters with weights, or points.",
        key_events.parse_taps,
    ),
    "after": Field(
        str, "The text after the cursor.", lambda text: validate_string("after", text)[:MAX_AFTER_CHARACTERS]
    ),
    "phrases": Field(bool, "Let a slot hold several words, or a whole message.", bool, False),
    "exclude": Field(list[str], "Words and phrases not to offer.", _parse_exclude),
    "corrections": Field(bool, "Also offer words that the typed letters just miss.", bool, False),
    "keys": Field(
        dict[str, tuple[float, float]], "Key centres, in key widths.", key_events.parse_key_positions
    ),
    "candidates": Field(list[str], f"Up to {MAX_CANDIDATES} texts to rank.", _parse_candidates, False),
    "language": Field(
        str, "The language being typed, by its code.", lambda code: validate_string("language", code)
    ),
}
