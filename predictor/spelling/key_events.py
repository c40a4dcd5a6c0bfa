"""Key events, the observations of the noisy-channel model, and the keyboard geometry that they depend on.

A *key event* is one key press, represented as a likelihood for each letter that the user may have intended.
A typed letter has a single entry. A *tap*, as a client sends it, may have several: it is a key with several
letters, a classifier's weights, or a point on the keyboard. All coordinates are in key widths.
"""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import regex

from predictor.errors import InputError
from predictor.text.normalization import (
    APOSTROPHES,
    LETTER_CLASS,
    decompose_word,
    normalize_apostrophes,
    strip_diacritics,
)
from predictor.text.parser import MAX_WORD_LETTERS

MAX_KEY_COUNT = 256
MAX_COORDINATE_KEY_WIDTHS = 1e6  # far beyond any screen, yet its square keeps enough precision
NEIGHBOR_RADIUS_KEY_WIDTHS = 1.5  # between key centres; this includes diagonal neighbours
MAX_NEIGHBOR_COUNT = 9  # more than surround a key on any grid
TAP_SIGMA_KEY_WIDTHS = 0.5  # the standard deviation of a point around the centre of the intended key
MIN_POINT_LETTER_WEIGHT = 1e-4  # a letter that is less likely for a point can match only as a typo
DIGIT_ROW = "1234567890"

_TAP_CHARACTER_PATTERN = regex.compile(rf"{LETTER_CLASS}|[\p{{M}}{APOSTROPHES}]")


class Point(NamedTuple):
    x: float
    y: float


# As a client sends them.
type KeyPositions = Mapping[str, tuple[float, float]] | Sequence[tuple[str, float, float]]
type Tap = str | Mapping[str, float] | Sequence[float]  # equally likely letters, weighted letters or a point

# Validated and hashable, so that a request can be a cache key.
type Layout = tuple[tuple[str, float, float], ...]  # (letter, x, y) for the centre of each key
type LetterWeights = tuple[tuple[str, float], ...]  # the sorted items of a KeyEvent
type ParsedTaps = tuple[Point | LetterWeights, ...]

type KeyEvent = Mapping[str, float]  # from decomposed letter to likelihood, scaled so that the maximum is 1
type NeighborMap = Mapping[str, Sequence[str]]  # from a key to the letters adjacent to it, nearest first


@lru_cache(maxsize=8)
def build_layout(rows: tuple[tuple[str, float], ...]) -> Layout:
    """Return the key centres for `rows` of (letters, x offset), with the origin at the top left corner."""
    return tuple(
        (decompose_word(letter), x_offset + column + 0.5, row + 0.5)
        for row, (letters, x_offset) in enumerate(rows)
        for column, letter in enumerate(letters)
    )


@lru_cache(maxsize=8)
def find_neighbors(layout: Layout) -> NeighborMap:
    """Return the letters adjacent to each key of `layout`, nearest first.

    A layout without digits is assumed to have a digit row above its top row, as most keyboards do.
    """
    keys = list(layout)
    if layout and not any(key.isdigit() for key, _, _ in layout):
        top, left = min((y, x) for _, x, y in layout)
        keys += [(digit, left - 0.5 + column, top - 1) for column, digit in enumerate(DIGIT_ROW)]
    neighbors = {}
    for key, *center in keys:
        distances = sorted((math.dist(center, position), letter) for letter, *position in layout)
        neighbors[key] = [
            letter
            for distance, letter in distances[: MAX_NEIGHBOR_COUNT + 1]
            if letter != key and distance <= NEIGHBOR_RADIUS_KEY_WIDTHS
        ]
    return neighbors


def parse_key_positions(keys: KeyPositions) -> Layout:
    """Convert a client's `keys` to a sorted layout. Raise InputError if they are malformed."""
    positions = None
    try:
        if len(keys) <= MAX_KEY_COUNT:
            entries = [(key, *keys[key]) for key in keys] if isinstance(keys, Mapping) else keys
            positions = [(normalize_apostrophes(letter), float(x), float(y)) for letter, x, y in entries]
    except AttributeError, TypeError, ValueError, OverflowError:
        pass  # reported below, without chaining an exception that may quote the input
    if positions is None or not all(_is_coordinate(x) and _is_coordinate(y) for _, x, y in positions):
        raise InputError(
            f"keys must map at most {MAX_KEY_COUNT} letters to (x, y), "
            f"each within {MAX_COORDINATE_KEY_WIDTHS:.0f} key widths of 0"
        )
    if any(len(letter) != 1 for letter, _, _ in positions):
        raise InputError("keys must each be one letter; send a key of several letters in taps")
    return tuple(sorted((decompose_word(letter), x, y) for letter, x, y in positions))


def parse_taps(taps: object) -> ParsedTaps:
    """Convert a client's `taps` to points and letter weights. Raise InputError if they are malformed."""
    if isinstance(taps, str | Mapping) or not isinstance(taps, Iterable):
        raise InputError(f"taps must be a list, not {type(taps).__name__}")
    tap_list = list(islice(taps, MAX_WORD_LETTERS + 1))
    if len(tap_list) > MAX_WORD_LETTERS:
        raise InputError(f"taps must have at most {MAX_WORD_LETTERS} items")
    parsed_taps = []
    for position, tap in enumerate(tap_list, 1):
        try:
            parsed_taps.append(_parse_letters(tap) if isinstance(tap, str | Mapping) else _parse_point(tap))
        except ValueError as error:
            raise InputError(f"taps: tap {position} {error}") from None
    return tuple(parsed_taps)


def _parse_letters(tap: str | Mapping[object, Any]) -> LetterWeights:
    """Return the letters of `tap` with their non-zero weights, scaled so that the maximum is 1."""
    if not 0 < len(tap) <= MAX_KEY_COUNT:
        raise ValueError(f"has {len(tap)} letters; it must have from 1 to {MAX_KEY_COUNT}")
    raw_weights = dict.fromkeys(normalize_apostrophes(tap), 1) if isinstance(tap, str) else tap
    weights: dict[str, float] = {}
    for letter, weight in raw_weights.items():
        if not (isinstance(letter, str) and _TAP_CHARACTER_PATTERN.fullmatch(normalize_apostrophes(letter))):
            raise ValueError("must contain only letters and apostrophes, with one character for each weight")
        if not _is_number_between(weight, 0, sys.float_info.max):
            raise ValueError("must have weights that are finite numbers, 0 or more")
        decomposed = decompose_word(letter)
        weights[decomposed] = max(float(weight), weights.get(decomposed, 0))
    if not (max_weight := max(weights.values())):
        raise ValueError("must have a weight above 0")
    return tuple(sorted((letter, weight / max_weight) for letter, weight in weights.items() if weight))


def _parse_point(tap: object) -> Point:
    coordinates = list(islice(tap, 3)) if isinstance(tap, Iterable) and not isinstance(tap, bytes) else []
    if len(coordinates) != 2 or not all(map(_is_coordinate, coordinates)):
        raise ValueError("must be letters, letters with weights, or a point (x, y) in key widths")
    return Point(*map(float, coordinates))


def _is_coordinate(value: object) -> bool:
    return _is_number_between(value, -MAX_COORDINATE_KEY_WIDTHS, MAX_COORDINATE_KEY_WIDTHS)


def _is_number_between(value: object, minimum: float, maximum: float) -> bool:
    return isinstance(value, Real) and not value < minimum and value <= maximum  # false for NaN


def build_key_events(prefix: str, taps: ParsedTaps = (), layout: Layout = ()) -> list[KeyEvent]:
    """Return one key event for each letter and diacritic of `prefix`, followed by one for each of `taps`.

    Taps that are points are located on `layout`, and raise InputError if it is empty.
    """
    typed_events: list[KeyEvent] = [{letter: 1.0} for letter in decompose_word(prefix)]
    tap_events = [_build_point_event(tap, layout) if isinstance(tap, Point) else dict(tap) for tap in taps]
    return typed_events + tap_events


def _build_point_event(point: Point, layout: Layout) -> KeyEvent:
    """Return the Gaussian likelihood of `point` for each key of `layout`, relative to the nearest key's."""
    squared_distances = sorted((math.dist(point, center) ** 2, key) for key, *center in layout)
    if not squared_distances:
        raise InputError("keys must not be empty when taps contains a point")
    minimum = squared_distances[0][0]
    weights = (
        (key, math.exp((minimum - squared_distance) / (2 * TAP_SIGMA_KEY_WIDTHS**2)))
        for squared_distance, key in reversed(squared_distances)  # a duplicate letter keeps its nearest key
    )
    return {key: weight for key, weight in weights if weight >= MIN_POINT_LETTER_WEIGHT}


def is_letter(event: KeyEvent) -> bool:
    """Return whether `event` can be something other than a diacritic or an apostrophe."""
    return any(map(strip_diacritics, event))


def is_unambiguous(event: KeyEvent) -> bool:
    """Return whether exactly one letter of `event` has the maximum weight."""
    return list(event.values()).count(1) == 1
