"""The error automaton, against a dynamic-programming reference and on the English keyboard."""

import random
from collections import defaultdict
from itertools import product

import numpy as np
import pytest

from predictor._kernels.tree import EPSILON, PREFIX_STATE, START_STATE, Trie, WeightedAutomaton
from predictor.language.language import load_language
from predictor.language.lexicon import Lexicon, build_lexicon_arrays
from predictor.spelling.error_model import (
    AMBIGUOUS_INPUT_WEIGHT,
    DOUBLE_LETTER_OMISSION_WEIGHT,
    ERROR_PRIOR_WEIGHT,
    FIRST_LETTER_WEIGHT,
    INCOMPLETE_WORD_WEIGHT,
    INSERTION_WEIGHT,
    KEY_REPEAT_WEIGHT,
    MIN_AMBIGUOUS_PATH_WEIGHT,
    MIN_PATH_WEIGHT,
    OMISSION_WEIGHT,
    PER_EVENT_PRUNING_FACTOR,
    PROXIMITY_WEIGHT,
    SUBSTITUTION_WEIGHT,
    TRANSPOSITION_WEIGHT,
    TWO_LETTER_INPUT_WEIGHT,
    PhoneticRules,
    build_error_automaton,
    is_misspelling,
    parse_phonetic_rules,
)
from predictor.spelling.key_events import build_key_events, build_layout, find_neighbors, parse_key_positions
from predictor.text.normalization import make_sort_key

ALPHABET = "abя語"  # one, two and three bytes in UTF-8
NEIGHBORS = {"a": ["b"], "b": ["a", "я"], "я": ["b"]}
REWRITES = [(0.4, "ab", "я"), (0.3, "^я", "bb"), (0.35, "b語a$", "a"), (0.2, "語", ""), (0.25, "$", "b")]
PHONETIC_RULES = PhoneticRules(
    "\n".join(f"{weight} {pattern} > {typed or '-'}  # a comment" for weight, pattern, typed in REWRITES)
)


def compute_english_weight(typed, word, layout=None):
    """Return the weight of `word` in the English error automaton for `typed`, on `layout` or QWERTY."""
    language = load_language()
    automaton = build_error_automaton(
        build_key_events(typed),
        find_neighbors(layout or build_layout(language.keyboard_rows)),
        parse_phonetic_rules(language.phonetic_rules),
    )
    return automaton.compute_weight(make_sort_key(word))


def compute_match_weight(events, letters):
    """Return the weight with which the first of `events` match `letters`, one event for each letter."""
    weights = [event.get(letter, 0) for event, letter in zip(events, letters, strict=False)]
    return np.prod(weights) if len(letters) <= len(events) else 0


def iter_edits(events, word, i, j):
    """Yield (letters consumed, events consumed, weight) for each edit at `word[i]` and `events[j]`."""
    position_weight = 1 if j else FIRST_LETTER_WEIGHT
    normalized = [{key: weight / sum(event.values()) for key, weight in event.items()} for event in events]
    if i < len(word):
        is_double = word[i] == word[i - 1 : i]
        yield 1, 0, DOUBLE_LETTER_OMISSION_WEIGHT if is_double else OMISSION_WEIGHT * position_weight
    if j < len(events):
        adjacent = NEIGHBORS.get(next(iter(events[j])), []) if len(events[j]) == 1 else []
        is_proximity = any(key in event for key in adjacent for event in events[max(0, j - 1) : j + 2])
        yield 0, 1, (PROXIMITY_WEIGHT if is_proximity else INSERTION_WEIGHT) * position_weight
        for repeats, key in product(range(1, len(events) - j + 1) if j else (), ALPHABET):
            repeat_weight = compute_match_weight(normalized[j - 1 :], key * (repeats + 1))
            yield 0, repeats, KEY_REPEAT_WEIGHT * repeat_weight
        if i < len(word):
            yield 1, 1, events[j].get(word[i], 0)
            yield 1, 1, PROXIMITY_WEIGHT if word[i] in adjacent else SUBSTITUTION_WEIGHT * position_weight
        if i + 1 < len(word):
            yield 2, 2, TRANSPOSITION_WEIGHT * compute_match_weight(events[j:], word[i + 1] + word[i])
    for weight, pattern, typed in REWRITES:
        intended = pattern.strip("^$")
        is_initial, is_final = i + j == 0, (i + len(intended), j + len(typed)) == (len(word), len(events))
        anchors_match = (is_initial or pattern[0] != "^") and (is_final or pattern[-1] != "$")
        if anchors_match and word.startswith(intended, i):
            yield len(intended), len(typed), weight * compute_match_weight(normalized[j:], typed)


def compute_reference_weight(events, word):
    """Return the weight of `word` for `events` from a weighted edit-distance table, with no automaton."""

    def compute_threshold(consumed_count):
        return INCOMPLETE_WORD_WEIGHT * PER_EVENT_PRUNING_FACTOR ** min(consumed_count + 1, event_count)

    event_count, table = len(events), defaultdict(float, {(0, 0): 1})
    for i, j in product(range(len(word) + 1), range(event_count + 1)):
        for letter_step, event_step, weight in iter_edits(events, word, i, j) if table[i, j] else ():
            if table[i, j] * weight >= compute_threshold(j + event_step):
                target = i + letter_step, j + event_step
                table[target] = max(table[target], table[i, j] * weight)
    incomplete_weight = INCOMPLETE_WORD_WEIGHT * max(table[i, event_count] for i in range(len(word) + 1))
    complete_weight = table[len(word), event_count] * (TWO_LETTER_INPUT_WEIGHT if event_count == 2 else 1)
    error_weight = max(incomplete_weight, complete_weight)
    exact_weight = compute_match_weight(events, word[:event_count]) if len(word) >= event_count else 0
    is_ambiguous = max(map(len, events)) > 1
    prior = ERROR_PRIOR_WEIGHT * (AMBIGUOUS_INPUT_WEIGHT if is_ambiguous else 1)
    min_path_weight = MIN_AMBIGUOUS_PATH_WEIGHT if is_ambiguous else MIN_PATH_WEIGHT
    threshold = max(compute_threshold(event_count), min_path_weight / prior)
    return max(exact_weight, prior * error_weight * (error_weight >= threshold))


def generate_events(rng):
    keys = (rng.sample(ALPHABET, rng.choice([1, 1, 2])) for _ in range(rng.randint(2, 5)))
    return [dict(zip(letters, [1, rng.choice([1, 0.7])], strict=False)) for letters in keys]


def generate_word(rng):
    return "".join(rng.choices(ALPHABET, k=rng.randint(1, 6)))


def test_automaton_weight_equals_edit_distance_reference():
    rng, match_count = random.Random(0), 0
    for _ in range(1500):
        events, word = generate_events(rng), generate_word(rng)
        weight = build_error_automaton(events, NEIGHBORS, PHONETIC_RULES).compute_weight(word.encode())
        assert weight == pytest.approx(compute_reference_weight(events, word), rel=1e-5), (events, word)
        match_count += weight > 0
    assert 500 < match_count < 1400


def test_find_top_k_equals_exhaustive_search():
    rng = random.Random(0)
    counts = {generate_word(rng): rng.random() ** 9 for _ in range(300)}
    lexicon, total = Lexicon(dict(build_lexicon_arrays(counts))), sum(counts.values())
    for with_error_rate in [False, True] * 20:
        automaton = build_error_automaton(generate_events(rng), NEIGHBORS, PHONETIC_RULES)
        error_rates = {word: lexicon.get_error_rate(word) if with_error_rate else 1 for word in counts}
        scores = {
            word: automaton.compute_weight(word.encode()) * error_rates[word] * counts[word] / total
            for word in counts
        }
        expected = {word: scores[word] for word in sorted(scores, key=scores.get)[-4:]}
        actual = lexicon.find_top_k(automaton, 4, with_error_rate=with_error_rate)
        assert actual == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("typed", "word", "is_match"),
    [
        ("naiv", "naïve", True),
        ("naïv", "naive", False),
        ("dont", "don't", True),
        ("we'r", "were", False),
        ("ZO", "zoë", True),
        ("RÉ", "résumé", True),
        ("rè", "résumé", False),
        ("dé", "d'état", True),
        ("sø", "soren", False),
        ("sor", "Søren", True),
        ("maryj", "Mary-Jane", True),
    ],
)
def test_diacritics_apostrophes_and_hyphens_may_be_omitted_but_not_inserted(typed, word, is_match):
    assert compute_english_weight(typed, word) == is_match


def test_proximity_typo_outweighs_substitution_on_default_and_custom_layouts():
    assert compute_english_weight("cst", "cat") > compute_english_weight("cpt", "cat") > 0
    layout = parse_key_positions({"A": (0, 0), "p": (1, 0), "s": (5, 0)})
    assert compute_english_weight("cpt", "cat", layout) > compute_english_weight("cst", "cat", layout)


def test_digit_matches_only_as_proximity_typo():
    assert [word for word in ("bed", "bad", "bd") if compute_english_weight("b3d", word) > 0.001] == ["bed"]
    assert not compute_english_weight("bed9", "bed")


def test_key_repeat_weight_is_independent_of_repeat_count():
    assert compute_english_weight(f"co{'o' * 30}ld", "cold") == compute_english_weight("coold", "cold") > 0


@pytest.mark.parametrize("word", ["teh", "dont", "im", "skool", "frend", "wnidow", "becuz", "thhe"])
def test_is_misspelling_is_true_for_typos_and_phonetic_spellings(word):
    assert is_misspelling(load_language(), word)


@pytest.mark.parametrize("word", ["window", "zubrana", "quillfern", "windowsi" * 9, "okonkwo", ""])
def test_is_misspelling_is_false_for_dictionary_words_and_new_words(word):
    assert not is_misspelling(load_language(), word)


@pytest.mark.parametrize(
    "arc", [(97, START_STATE, 3, 1), (97, -1, PREFIX_STATE, 1), (EPSILON, START_STATE, PREFIX_STATE, 2)]
)
def test_automaton_rejects_out_of_range_arc(arc):
    with pytest.raises(ValueError, match="out of range"):
        WeightedAutomaton([arc], [0, 0, 0])


@pytest.mark.parametrize("buffer", [b"b\0a\0", b"a"])
def test_trie_rejects_unsorted_or_unterminated_buffer(buffer):
    with pytest.raises(ValueError, match="buffer must"):
        Trie(buffer)


def test_long_ambiguous_input_gets_no_corrections():
    language, word = load_language(), b"anteater" * 2

    def compute_typo_weight(tap_count):
        taps = [dict.fromkeys("aeinrstu", 1.0)] * (tap_count - 1) + [dict.fromkeys("bcdfghjk", 1.0)]
        automaton = build_error_automaton(taps, {}, parse_phonetic_rules(language.phonetic_rules))
        return automaton.compute_weight(word[:tap_count])

    assert (compute_typo_weight(10) > 0, compute_typo_weight(11)) == (True, 0)
