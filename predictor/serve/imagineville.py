"""The Imagineville API, as Nomon and other research keyboards call it.

These clients send malformed queries, so unknown parameters are ignored, and an invalid `num` or `lang` is
replaced by its default.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping

from predictor import Predictor
from predictor.language.language import list_language_codes
from predictor.predictor import DEFAULT_DEADLINE_MS
from predictor.request import MAX_LIMIT
from predictor.search.deadline import StopCallback
from predictor.serve.completions import complete_word
from predictor.serve.messages import Json
from predictor.serve.methods import Call, Method, MethodKind

type TokenProbabilities = Iterable[tuple[str, float]]

DEFAULT_WORD_COUNT = 10
# A request for at least this many characters gets all of them. Nomon asks for 25, but assigns the
# probabilities to the wrong keys if any letter is missing.
FULL_ALPHABET_COUNT = 25
# Nomon displays punctuation before the space that follows a selected word, but sends it after that space.
_SPACE_BEFORE_PUNCTUATION_PATTERN = re.compile(r" ([.,?!]+)")


def _predict_words(
    predictor: Predictor, context: str, prefix: str, limit: int, language: str | None, stop: StopCallback
) -> TokenProbabilities:
    """Return up to `limit` (word, probability) pairs that complete `prefix` after `context`, best first."""
    return complete_word(
        predictor, context, prefix, limit, deadline_ms=DEFAULT_DEADLINE_MS, language=language, stop=stop
    ).items()


def _predict_characters(
    predictor: Predictor, context: str, limit: int, language: str | None, stop: StopCallback
) -> TokenProbabilities:
    """Return (character, probability) pairs for the character after `context`, best first.

    There are `limit` pairs, or one for every character if `limit` is at least `FULL_ALPHABET_COUNT`.
    """
    probabilities = predictor.letters(context, language=language, stop=stop)
    ranked = sorted(probabilities.items(), key=lambda item: -item[1])
    return ranked if limit >= FULL_ALPHABET_COUNT else ranked[:limit]


def _build_response(probabilities: TokenProbabilities) -> Json:
    """Return Imagineville's response, with the natural logarithms of the non-zero `probabilities`."""
    return {
        "results": [
            {"token": token, "logProb": math.log(probability)}
            for token, probability in probabilities
            if probability > 0
        ]
    }


# These queries name no session, so they never supersede each other.
_WORD_METHOD = Method("word", MethodKind.SESSION, _predict_words, build_response=_build_response)
_CHARACTER_METHOD = Method(
    "character", MethodKind.SESSION, _predict_characters, build_response=_build_response
)


def _parse_word_query(query: Mapping[str, str]) -> Call:
    prefix = query.get("prefix", "").strip()
    return Call(_WORD_METHOD, _parse_arguments(query, DEFAULT_WORD_COUNT) | {"prefix": prefix})


def _parse_character_query(query: Mapping[str, str]) -> Call:
    return Call(_CHARACTER_METHOD, _parse_arguments(query, FULL_ALPHABET_COUNT))


# The function that converts each path's query parameters to a call.
QUERY_PARSERS: dict[str, Callable[[Mapping[str, str]], Call]] = {
    "/word/predict": _parse_word_query,
    "/character/predict": _parse_character_query,
}


def _parse_arguments(query: Mapping[str, str], default_limit: int) -> Json:
    """Return the arguments `context`, `limit` and `language`, from `left`, `num` and `lang` in `query`."""
    return {
        "context": _parse_context(query.get("left", "")),
        "limit": _parse_limit(query.get("num", ""), default_limit),
        "language": _parse_language(query.get("lang", "")),
    }


def _parse_context(left: str) -> str:
    """Return the query parameter `left` as Nomon displays it."""
    text = left.replace("_", " ")  # Nomon sends every space but the first as an underscore
    return _SPACE_BEFORE_PUNCTUATION_PATTERN.sub(r"\1 ", text).lstrip()


def _parse_limit(text: str, default_limit: int) -> int:
    """Return `text` as an integer of at most `MAX_LIMIT`, or `default_limit` if it is no positive integer."""
    try:
        limit = int(text)
    except ValueError:
        return default_limit
    return min(limit, MAX_LIMIT) if limit > 0 else default_limit


def _parse_language(tag: str) -> str | None:
    """Return the language code of a `tag` such as "fr" or "fr-CA", or None if the language is unsupported."""
    code = tag.strip().lower().replace("_", "-").partition("-")[0]
    return code if code and code in list_language_codes() else None
