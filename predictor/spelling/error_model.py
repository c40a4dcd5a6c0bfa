"""The error model of the noisy channel: P(key events | word), as a weighted finite-state automaton.

The automaton is built from the key events and reads a word. It has two layers, each with one state for every
number of key events consumed. The *exact layer* matches each key event to one letter. From any of its states
a path may enter the *error layer*, which also has arcs for typos and phonetic spellings. Weights are
likelihood ratios against correct typing, and a word gets the weight of its best path. docs/presses.md has the
formulas and a worked example.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from predictor._kernels.tree import (
    ANY_LETTER,
    EPSILON,
    PREFIX_STATE,
    REPEATED_LETTER,
    START_STATE,
    WORD_END_STATE,
    WeightedAutomaton,
)
from predictor.language.language import Language
from predictor.spelling.key_events import (
    KeyEvent,
    Layout,
    NeighborMap,
    build_key_events,
    build_layout,
    find_neighbors,
    is_letter,
    is_unambiguous,
)
from predictor.text.normalization import decompose_word, make_sort_key, strip_diacritics
from predictor.text.parser import MAX_WORD_LETTERS

# Factors that apply once to a word with errors.
ERROR_PRIOR_WEIGHT = 0.6  # errors are correlated; `Lexicon.get_error_rate` lowers this for a frequent word
INCOMPLETE_WORD_WEIGHT = 0.02  # the word continues: far more words have a similar prefix than are similar
TWO_LETTER_INPUT_WEIGHT = 0.02  # the word ends after two typed letters, as few misspellings do
AMBIGUOUS_INPUT_WEIGHT = 0.03  # a key event has several letters, so some error fits nearly any frequent word

# The weight of each typo.
PROXIMITY_WEIGHT = 0.04  # the substitution or insertion of an adjacent key
SUBSTITUTION_WEIGHT = 0.003
INSERTION_WEIGHT = 0.006
OMISSION_WEIGHT = 0.07
DOUBLE_LETTER_OMISSION_WEIGHT = 0.5  # a double letter typed once
KEY_REPEAT_WEIGHT = 0.3  # a key that bounced or was held, for any number of repeats
TRANSPOSITION_WEIGHT = 0.12
FIRST_LETTER_WEIGHT = 0.2  # people know the first letter best, though they still substitute an adjacent key

# Inputs that are not corrected.
MIN_CORRECTION_LETTERS = 2  # a single letter is one typo away from the start of any word
MAX_MEAN_EVENT_LETTERS = 8  # enough for a four-key layout; more ambiguity makes errors undetectable
# About 12 taps on four keys, or 24 on a telephone's. With more, the search for corrections visits most of the
# dictionary, takes seconds, and cannot be interrupted by the deadline.
MAX_TOTAL_EVENT_LETTERS = 80

# Path pruning. The minimum weight in the error layer is INCOMPLETE_WORD_WEIGHT times this factor for each key
# event up to and including the next. Errors cannot cluster at the start, so the trie's fan-out stays small.
PER_EVENT_PRUNING_FACTOR = 0.18
MIN_PATH_WEIGHT = 1e-8  # for input of any length
MIN_AMBIGUOUS_PATH_WEIGHT = 1e-6  # allows ambiguous input little more than one typo
MIN_PHONETIC_LETTER_WEIGHT = 0.01  # phonetic rules ignore the less likely letters of a key event

# Candidate pruning, by unigram score: likelihood times relative frequency.
TOP_FREQUENCY_WORD_COUNT = 10  # words that are selected by unigram score alone: twice the default limit
# Each correction can cost a row to rule out. A quarter as many loses 3% of children's misspelt words, and
# twice as many gains nothing.
MAX_CORRECTION_COUNT = 128
MIN_RELATIVE_CORRECTION_SCORE = 1e-4  # as a fraction of the best unigram score
# Paths below this factor times sqrt(best unigram score) are pruned. That loses almost no misspellings, and
# ends the longest traversals.
BEST_SCORE_PRUNING_FACTOR = 0.03
# All corrections are dropped if the best scores less than this fraction of a generated compound's frequency.
# Compounds score so low that every correction would cost rows to rule out.
MIN_CORRECTION_TO_COMPOUND_RATIO = 0.1

# The input that identifies a word: its own first letters, or twice as many with a typo or ambiguity.
MIN_EXACT_EVIDENCE_LETTERS = 2
MIN_INEXACT_EVIDENCE_LETTERS = 4

# What `is_misspelling` requires.
MIN_MISSPELLING_WEIGHT = 0.002  # allows any one typo, or a few phonetic rewrites
MIN_MISSPELLING_FREQUENCY = 1e-8  # above this relative frequency, an error is more likely than a new word


class Rewrite(NamedTuple):
    """The word's side of a phonetic rule."""

    intended: str  # the letters in the correct spelling
    is_word_initial: bool
    is_word_final: bool


class PhoneticRules:
    """A language's weighted rewrite rules for spelling by sound, parsed from the text of its sounds.txt.

    Each line is `WEIGHT INTENDED... > TYPED...`: any TYPED spelling may replace any INTENDED one, with that
    likelihood ratio. `-` is the empty string, and `^` and `$` anchor INTENDED to the word's start and end.
    """

    def __init__(self, text: str = "") -> None:
        self._rewrites_by_typed: dict[str, dict[Rewrite, float]] = defaultdict(dict)
        for line in decompose_word(text).splitlines():
            if rule := line.partition("#")[0].strip():
                (weight, *patterns), typed_spellings = (side.split() for side in rule.split(">"))
                for pattern, typed in product(patterns, typed_spellings):
                    rewrite = Rewrite(pattern.strip("^$-"), pattern[0] == "^", pattern[-1] == "$")
                    if rewrite.intended != typed:
                        weights = self._rewrites_by_typed[typed.strip("-")]
                        weights[rewrite] = max(float(weight), weights.get(rewrite, 0))
        self._typed_prefixes = {
            typed[:length] for typed in self._rewrites_by_typed for length in range(len(typed) + 1)
        }

    def find_rewrites(self, events: Sequence[KeyEvent]) -> Iterator[tuple[int, Mapping[Rewrite, float]]]:
        """Yield (n, weights of the rewrites whose typed side matches `events[:n]`), for n from 0 upwards."""
        yield 0, self._rewrites_by_typed.get("", {})
        typed_weights = {"": 1.0}
        for event_count, event in enumerate(events, 1):
            typed_weights = {
                typed + letter: typed_weight * letter_weight
                for typed, typed_weight in typed_weights.items()
                for letter, letter_weight in event.items()
                if letter_weight >= MIN_PHONETIC_LETTER_WEIGHT and typed + letter in self._typed_prefixes
            }
            if not typed_weights:
                return
            best_weights: dict[Rewrite, float] = {}
            for typed, typed_weight in typed_weights.items():
                for rewrite, rule_weight in self._rewrites_by_typed.get(typed, {}).items():
                    if typed_weight * rule_weight > best_weights.get(rewrite, 0):
                        best_weights[rewrite] = typed_weight * rule_weight
            yield event_count, best_weights


@cache
def parse_phonetic_rules(text: str) -> PhoneticRules:
    """Return the rules in `text`, the contents of a sounds.txt, parsing each text only once."""
    return PhoneticRules(text)


class _AutomatonBuilder:
    """The arcs and states of a `WeightedAutomaton`, initialised with the exact layer for `events`."""

    def __init__(self, events: Sequence[KeyEvent], whole: bool) -> None:
        self.arcs: list[tuple[int, int, int, float]] = []
        self.min_state_weights = [0.0] * (PREFIX_STATE + 1)
        self.exact_states = [START_STATE, *(self.add_state(0) for _ in events)]
        self.add_event_arcs(self.exact_states, events)
        self.add_path(self.exact_states[-1], "", WORD_END_STATE if whole else PREFIX_STATE, 1)

    def add_state(self, min_weight: float) -> int:
        """Add a state that prunes paths below `min_weight`, and return its index."""
        self.min_state_weights.append(min_weight)
        return len(self.min_state_weights) - 1

    def add_path(self, source: int, letters: str, target: int, weight: float) -> None:
        """Add a chain of arcs from `source` to `target` that reads `letters`, or an epsilon arc for "".

        The first arc carries the whole `weight`, so that the upper bound is tight from the first letter.
        """
        for letter in letters[:-1]:
            next_state = self.add_state(self.min_state_weights[target])
            self.arcs.append((ord(letter), source, next_state, weight))
            source, weight = next_state, 1
        self.arcs.append((ord(letters[-1]) if letters else EPSILON, source, target, weight))

    def add_event_arcs(self, states: Sequence[int], events: Sequence[KeyEvent], factor: float = 1) -> None:
        """Connect `states[i]` to `states[i + 1]` by each letter of `events[i]`, scaled by `factor`."""
        for i, event in enumerate(events):
            for letter, weight in event.items():
                self.add_path(states[i], letter, states[i + 1], weight * factor)

    def build_automaton(self, min_weight: float = 0) -> WeightedAutomaton:
        self.min_state_weights[WORD_END_STATE] = self.min_state_weights[PREFIX_STATE] = min_weight
        automaton = WeightedAutomaton(self.arcs, self.min_state_weights)
        automaton.min_weight = min_weight
        return automaton


def build_exact_automaton(events: Sequence[KeyEvent], *, whole: bool = False) -> WeightedAutomaton:
    """Return an automaton that accepts the words that start with one letter from each of `events`.

    If `whole` is true, the word must also end after the last event.
    """
    return _AutomatonBuilder(events, whole).build_automaton()


def build_error_automaton(
    events: Sequence[KeyEvent], neighbors: NeighborMap, rules: PhoneticRules, *, whole: bool = False
) -> WeightedAutomaton:
    """Return an automaton that matches `events` exactly, or through typos and the phonetic `rules`.

    `neighbors` defines the proximity typos. If `whole` is true, the word must end after the last event, and
    the product of its errors' weights must be at least MIN_MISSPELLING_WEIGHT.
    """
    builder = _AutomatonBuilder(events, whole)
    letter_count, event_count = sum(map(is_letter, events)), len(events)
    total_weight = sum(sum(event.values()) for event in events)
    max_total_weight = min(MAX_MEAN_EVENT_LETTERS * event_count, MAX_TOTAL_EVENT_LETTERS)
    if letter_count < MIN_CORRECTION_LETTERS or total_weight > max_total_weight:
        return builder.build_automaton()

    is_ambiguous = any(len(event) > 1 for event in events)
    prior = ERROR_PRIOR_WEIGHT * (AMBIGUOUS_INPUT_WEIGHT if is_ambiguous else 1)
    # Without normalisation, an event with many letters would match most rewrites and repeat most keys.
    normalized_events = list(map(_normalize_event, events))
    thresholds = [
        prior * INCOMPLETE_WORD_WEIGHT * PER_EVENT_PRUNING_FACTOR**n for n in range(1, event_count + 1)
    ]
    error_states = [builder.add_state(threshold) for threshold in (*thresholds, thresholds[-1])]
    complete_state = builder.add_state(0)  # both the word and the events have ended
    builder.add_event_arcs(error_states, events)

    # The automaton applies epsilon arcs in the order added, so the states must be visited left to right.
    for i, state in enumerate(error_states):
        builder.add_path(builder.exact_states[i], "", state, prior)
        builder.arcs.append((ANY_LETTER, state, state, OMISSION_WEIGHT * (1 if i else FIRST_LETTER_WEIGHT)))
        builder.arcs.append((REPEATED_LETTER, state, state, DOUBLE_LETTER_OMISSION_WEIGHT))
        if i < event_count:
            _add_typo_arcs(builder, error_states, events, i, neighbors)
        for repeat_count, weight in enumerate(_iter_repeat_weights(normalized_events, i) if i else (), 1):
            builder.add_path(state, "", error_states[i + repeat_count], KEY_REPEAT_WEIGHT * weight)
        for length, rewrites in rules.find_rewrites(normalized_events[i:]):
            for (intended, is_initial, is_final), weight in rewrites.items():
                if not ((is_initial and i) or (is_final and i + length < event_count)):
                    source, weight = (START_STATE, weight * prior) if is_initial else (state, weight)
                    target = complete_state if is_final else error_states[i + length]
                    builder.add_path(source, intended, target, weight)

    is_short = letter_count == MIN_CORRECTION_LETTERS and not whole
    builder.add_path(error_states[-1], "", complete_state, 1)
    builder.add_path(complete_state, "", WORD_END_STATE, TWO_LETTER_INPUT_WEIGHT if is_short else 1)
    builder.add_path(error_states[-1], "", PREFIX_STATE, 0 if whole else INCOMPLETE_WORD_WEIGHT)
    if whole:
        return builder.build_automaton(prior * MIN_MISSPELLING_WEIGHT)
    min_path_weight = MIN_AMBIGUOUS_PATH_WEIGHT if is_ambiguous else MIN_PATH_WEIGHT
    return builder.build_automaton(max(thresholds[-1], min_path_weight))


def _add_typo_arcs(
    builder: _AutomatonBuilder,
    states: Sequence[int],
    events: Sequence[KeyEvent],
    index: int,
    neighbors: NeighborMap,
) -> None:
    """Add the transposition, proximity, insertion and substitution arcs for `events[index]` to `builder`.

    `states` is the error layer.
    """
    event, source, target = events[index], states[index], states[index + 1]
    if index + 1 < len(events):
        middle = builder.add_state(builder.min_state_weights[states[index + 2]])
        builder.add_event_arcs([source, middle], [events[index + 1]], TRANSPOSITION_WEIGHT)
        builder.add_event_arcs([middle, states[index + 2]], [event])
    if not is_letter(event):  # a diacritic or an apostrophe is assumed to be deliberate
        return
    position_weight = 1 if index else FIRST_LETTER_WEIGHT
    key = next(iter(event)) if len(event) == 1 else ""  # an ambiguous event already includes its neighbours
    adjacent_letters = neighbors.get(key, ())
    builder.add_event_arcs([source, target], [dict.fromkeys(adjacent_letters, PROXIMITY_WEIGHT)])
    # An insertion is a proximity typo if its key is adjacent to that of the previous or the next event.
    if any(letter in other for other in events[max(0, index - 1) : index + 2] for letter in adjacent_letters):
        builder.add_path(source, "", target, PROXIMITY_WEIGHT * position_weight)
    if not key.isdigit():  # a digit can only be a proximity typo, or every alphanumeric code would match
        builder.add_path(source, "", target, INSERTION_WEIGHT * position_weight)
        builder.arcs.append((ANY_LETTER, source, target, SUBSTITUTION_WEIGHT * position_weight))


def _normalize_event(event: KeyEvent) -> KeyEvent:
    """Return `event` with its weights scaled to sum to 1."""
    total = sum(event.values())
    return {letter: weight / total for letter, weight in event.items()}


def _iter_repeat_weights(events: Sequence[KeyEvent], start: int) -> Iterator[float]:
    """Yield, for n = 1, 2, ..., the weight with which `events[start - 1 : start + n]` are all one letter."""
    weights = events[start - 1]
    for event in events[start:]:
        weights = {letter: weight * event[letter] for letter, weight in weights.items() if letter in event}
        if not weights:
            return
        yield max(weights.values())


def is_misspelling(language: Language, word: str, min_frequency: float = MIN_MISSPELLING_FREQUENCY) -> bool:
    """Return whether the normalized `word` is not in the dictionary, and probably misspells a word that is.

    The expected relative frequency of that misspelling must exceed `min_frequency`.
    """
    if len(word) > MAX_WORD_LETTERS or word in language.dictionary:
        return False
    automaton = build_misspelling_automaton(language, word)
    return bool(language.dictionary.find_top_k(automaton, 1, min_frequency, with_error_rate=True))


def build_misspelling_automaton(language: Language, word: str) -> WeightedAutomaton:
    """Return an automaton that weighs each complete word by how likely `word` is as its spelling."""
    neighbors = find_neighbors(build_layout(language.keyboard_rows))
    rules = parse_phonetic_rules(language.phonetic_rules)
    return build_error_automaton(build_key_events(word[:MAX_WORD_LETTERS]), neighbors, rules, whole=True)


class InputLikelihood:
    """P(`key_events` | word) for one request, with the dictionary's best corrections of those events.

    `compound_frequency` is the relative frequency of the best generated compound that the events spell, if
    any. Methods take normalized words. A *unigram score* is a likelihood times a relative frequency.

    Attributes:
        exact_automaton: Accepts the words that match without errors.
        automaton: The error automaton if corrections apply, and otherwise `exact_automaton` itself.
        best_score: The highest unigram score in the dictionary, or 0 if no corrections were searched for.
        top_corrections: The unigram scores of the best few corrections, by word.
        correction_weights: The likelihoods of the best MAX_CORRECTION_COUNT matches, by dictionary index.
    """

    def __init__(
        self,
        key_events: Sequence[KeyEvent],
        layout: Layout,
        language: Language,
        *,
        corrections: bool,
        compound_frequency: float = 0,
    ) -> None:
        self._dictionary = language.dictionary
        self._correction_factor = language.scoring.corrections
        letter_events = [event for event in key_events if is_letter(event)]
        self._letter_count = len(letter_events)
        self._unambiguous_count = sum(map(is_unambiguous, letter_events))
        self.key_events = key_events
        self.exact_automaton = self.automaton = build_exact_automaton(key_events)
        self.best_score = 0.0
        self.top_corrections: dict[str, float] = {}
        self.correction_weights: dict[int, float] = {}
        if corrections and language.lexicon and self._letter_count >= MIN_CORRECTION_LETTERS:
            rules = parse_phonetic_rules(language.phonetic_rules)
            automaton = build_error_automaton(key_events, find_neighbors(layout), rules)
            self._select_corrections(automaton, compound_frequency)

    def _select_corrections(self, automaton: WeightedAutomaton, compound_frequency: float) -> None:
        """Set `best_score`, and adopt `automaton` and its corrections unless a compound outscores them."""
        dictionary, factor = self._dictionary, self._correction_factor
        exact_score = max(dictionary.find_top_k(self.exact_automaton, 1).values(), default=0)
        better_scores = dictionary.find_top_k(automaton, 1, exact_score, with_error_rate=True)
        self.best_score = best_score = max(better_scores.values(), default=exact_score)
        automaton.min_weight = max(automaton.min_weight, BEST_SCORE_PRUNING_FACTOR * math.sqrt(best_score))
        min_score = MIN_RELATIVE_CORRECTION_SCORE * best_score
        matches = dictionary.find_corrections(automaton, MAX_CORRECTION_COUNT, min_score)
        top_matches = (
            (dictionary.get_word(index), weight * frequency)
            for index, weight, frequency in matches[:TOP_FREQUENCY_WORD_COUNT]
        )
        scores = {word: score for word, score in top_matches if self.is_correction(word)}
        if max(scores.values(), default=0) >= MIN_CORRECTION_TO_COMPOUND_RATIO * compound_frequency:
            self.automaton = automaton
            self.top_corrections = {word: factor * score for word, score in scores.items()}
            self.correction_weights = {index: factor * weight for index, weight, _ in matches}

    def compute_weight(self, word: str, *, listed_only: bool = False) -> float:
        """Return the likelihood of the key events given `word`, where an exact match of typed letters is 1.

        If `listed_only` is true, only the words in `correction_weights` may match through errors.
        """
        key = make_sort_key(word)
        exact_weight = self.exact_automaton.compute_weight(key)
        if self.automaton is self.exact_automaton:
            return exact_weight
        if exact_weight < self.automaton.min_weight:
            exact_weight = 0.0
        if exact_weight == 1 or (
            listed_only and self.correction_weights.keys().isdisjoint(self._dictionary.find_indices(word))
        ):
            return exact_weight
        error_weight = self._correction_factor * self.automaton.compute_weight(key)
        return max(exact_weight, error_weight * self._dictionary.get_error_rate(word))

    def is_correction(self, word: str) -> bool:
        """Return whether `word` cannot match the key events without an error."""
        return not self.exact_automaton.compute_weight(make_sort_key(word))

    def has_sufficient_evidence(self, word: str) -> bool:
        """Return whether the key events are specific enough to suggest `word` if it occurred only once."""
        return (
            self.count_typed_letters(word) >= MIN_EXACT_EVIDENCE_LETTERS
            or self._letter_count >= MIN_INEXACT_EVIDENCE_LETTERS
        )

    def count_typed_letters(self, word: str) -> int:
        """Return how many letters of `word` count towards the minimum prefix that a filtered word requires.

        The count is 0 unless `word` matches with weight 1, so a typo never surfaces a swear word. Ambiguous
        key events count only once there is an event for every letter of `word`.
        """
        if self.exact_automaton.compute_weight(make_sort_key(word)) < 1:
            return 0
        is_complete = len(strip_diacritics(word)) <= self._letter_count
        return self._letter_count if is_complete else self._unambiguous_count
