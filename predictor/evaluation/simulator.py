"""A simulated typist, and the queries that their keyboard sends to the predictor."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

import regex

from predictor.errors import InputError
from predictor.language.language import DEFAULT_LANGUAGE, load_language
from predictor.spelling.key_events import Layout
from predictor.text.normalization import WORD_PATTERN, append_space, normalize_word, strip_diacritics

# The text that the keyboard sends before the current word. "natural" is the line as written, "sentence" is
# its current sentence, and "plain" is that sentence in lower case with no punctuation.
type ContextStyle = Literal["natural", "sentence", "plain"]

type History = tuple[dict[str, str], ...]  # the `history` argument of `Predictor.predict`

GROUPED_LAYOUTS = {
    "four": ("abcde", "fghijklm", "nopqr", "stuvwxyz"),
    "telephone": ("abc", "def", "ghi", "jkl", "mno", "pqrs", "tuv", "wxyz"),
}

_LAST_SENTENCE_END_PATTERN = regex.compile(r"""(?r)[.!?…]["'”’)\]]*\s+|\n""")
_WORD_OR_NUMBER_PATTERN = regex.compile(rf"{WORD_PATTERN.pattern}|\d+", WORD_PATTERN.flags)
_WORD_OR_ELISION_PATTERN = regex.compile(rf"{WORD_PATTERN.pattern}(?:'$)?")


class Line(NamedTuple):
    """One message for the simulated typist to enter."""

    number: int  # the line number in its file, from 1
    text: str
    history: History = ()
    language: str = DEFAULT_LANGUAGE


class Query(NamedTuple):
    """The input of one prediction, and the target word that the typist intends."""

    before: str  # the text before the current word, including its trailing space
    prefix: str  # the letters of the current word that have been typed
    target: str
    history: History = ()
    taps: tuple[str | tuple[float, float], ...] = ()  # key events that follow `prefix`

    @property
    def text(self) -> str:
        return self.before + self.prefix

    def find_target_rank(self, words: Sequence[str]) -> int | None:
        """Return the 1-based index of the target in `words`, ignoring case, or None if it is absent."""
        target = normalize_word(self.target)
        return next((rank for rank, word in enumerate(words, 1) if normalize_word(word) == target), None)

    def apply_style(self, style: ContextStyle) -> Query:
        """Return this query, whose text is as written, converted to the context style `style`."""
        if style == "natural":
            return self
        sentence = get_current_sentence(self.before)
        if style == "sentence":
            return self._replace(before=sentence)
        before = "".join(f"{word} " for word in _WORD_OR_NUMBER_PATTERN.findall(sentence))
        return Query(before.lower(), self.prefix.lower(), self.target.lower(), self.history)


class Entry(NamedTuple):
    """One word or phrase that the typist entered, and its cost."""

    key_count: int  # the letters typed, plus one key for the pick or the space
    words: list[str]


def get_current_sentence(text: str) -> str:
    """Return the part of `text` after its last sentence end or newline."""
    end = _LAST_SENTENCE_END_PATTERN.search(text)
    return text[end.end() :] if end else text


def iter_word_starts(line: Line, style: ContextStyle = "natural") -> Iterator[Query]:
    """Yield, for each word of `line`, the query with an empty prefix, in the context style `style`.

    An elision, such as the French "l'", counts as a word of its own.
    """
    for match in WORD_PATTERN.finditer(line.text):
        elisions = ""
        for word in load_language(line.language).orthography.split_elisions(match[0]):
            query = Query(line.text[: match.start()], "", word, line.history).apply_style(style)
            yield query._replace(before=query.before + (elisions.lower() if style == "plain" else elisions))
            elisions += word


def simulate_typing(
    word_starts: Iterable[Query], suggest: Callable[[Query], Sequence[str]], phrases: bool = False
) -> Iterator[Entry]:
    """Type each target of `word_starts` until `suggest` offers it, and yield an `Entry` for it.

    With `phrases`, the typist picks the longest suggestion that matches the next targets. No query follows
    a word's last letter, where a pick would cost the same as the space or as an elision's apostrophe.
    """
    remaining = list(word_starts)
    while remaining:
        start, targets = remaining[0], [query.target for query in remaining]
        key_count, word_count = len(append_space(start.target)), 1
        for prefix_length in range(key_count - 1):
            query = start._replace(prefix=start.target[:prefix_length])
            suggestions = suggest(query)
            if phrases:
                matched_count = count_matched_words(suggestions, targets)
            else:
                matched_count = 1 if query.find_target_rank(suggestions) else 0
            if matched_count:
                key_count, word_count = prefix_length + 1, matched_count
                break
        yield Entry(key_count, targets[:word_count])
        del remaining[:word_count]


def count_matched_words(suggestions: Iterable[str], targets: Sequence[str]) -> int:
    """Return the word count of the longest of `suggestions` that `targets` starts with, or 0.

    The comparison ignores case and punctuation.
    """
    target_prefixes = accumulate(append_space(normalize_word(word)) for word in targets)
    word_counts = {text: count for count, text in enumerate(target_prefixes, 1)}
    normalized_suggestions = (
        "".join(map(append_space, _WORD_OR_ELISION_PATTERN.findall(normalize_word(suggestion))))
        for suggestion in suggestions
    )
    return max((word_counts.get(text, 0) for text in normalized_suggestions), default=0)


@dataclass(frozen=True)
class GroupedTaps:
    """A tap model for a keyboard whose keys each hold several letters."""

    keys: tuple[str, ...]  # the letters of each key

    def find_key(self, letter: str) -> str:
        """Return the letters of the key that holds `letter`, or `letter` itself if no key does."""
        return next((key for key in self.keys if letter in key), letter)

    def convert_prefix(self, query: Query, layout: Layout) -> Query:
        """Return `query` with one tap in place of each letter of its prefix.

        Diacritics and apostrophes are not tapped. `layout` is unused.
        """
        return query._replace(prefix="", taps=tuple(map(self.find_key, strip_diacritics(query.prefix))))


@dataclass(frozen=True)
class ScatteredTaps:
    """A tap model that draws each point from a 2D Gaussian around the centre of the intended key."""

    deviation: float  # the standard deviation on each axis, in key widths
    nearest: bool = False  # the keyboard sends the nearest key's letter in place of the point

    def convert_prefix(self, query: Query, layout: Layout) -> Query:
        """Return `query` with a random point on `layout` in place of each letter of its prefix.

        With `nearest`, the result has a prefix of the letters nearest to those points, and no taps.
        """
        centers = {key: (x, y) for key, x, y in layout}
        # The seed excludes the prefix, so that a word's earlier points do not change as it is typed.
        rng = random.Random(query.before + query.target)

        def sample_tap(letter: str) -> str | tuple[float, float]:
            if letter not in centers:
                return letter
            x, y = centers[letter]
            point = rng.gauss(x, self.deviation), rng.gauss(y, self.deviation)
            return min(centers, key=lambda key: math.dist(point, centers[key])) if self.nearest else point

        taps = tuple(map(sample_tap, strip_diacritics(query.prefix)))
        if self.nearest:
            return query._replace(prefix="".join(map(str, taps)))
        return query._replace(prefix="", taps=taps)


type TapModel = GroupedTaps | ScatteredTaps


def build_tap_model(groups: str | None, scatter: float | None, nearest: bool) -> TapModel | None:
    """Return the tap model for the options `--groups`, `--scatter` and `--nearest`, or None for no taps."""
    if scatter is not None:
        if groups is not None:
            raise InputError("--scatter cannot be combined with --groups")
        if math.isnan(scatter):
            raise InputError(f"--scatter must be a number, not {scatter}")
        return ScatteredTaps(scatter, nearest)
    if nearest:
        raise InputError("--nearest requires --scatter")
    if groups is None:
        return None
    keys = GROUPED_LAYOUTS.get(groups) or tuple(strip_diacritics(groups).replace(",", " ").split())
    if len(keys) < 2 or not "".join(keys).isalpha():
        raise InputError(
            f"--groups must be {', '.join(GROUPED_LAYOUTS)}, or at least two comma-separated groups of "
            f"letters, not {groups!r}"
        )
    return GroupedTaps(keys)
