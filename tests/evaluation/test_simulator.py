import statistics

import pytest

from predictor.evaluation.simulator import (
    Line,
    Query,
    ScatteredTaps,
    build_tap_model,
    iter_word_starts,
    simulate_typing,
)
from predictor.language.language import load_language
from predictor.spelling.key_events import build_layout

LINE = Line(1, "It's 9 o'clock. \"Wake up,\" said Ann-Marie!")
LAYOUT = build_layout(load_language().keyboard_rows)


def test_words_consist_of_letters_and_inner_apostrophes():
    targets = [start.target for start in iter_word_starts(LINE)]
    assert targets == ["It's", "o'clock", "Wake", "up", "said", "Ann", "Marie"]


@pytest.mark.parametrize(
    ("style", "expected_before", "expected_target"),
    [
        ("natural", "It's 9 o'clock. \"Wake up,\" said Ann-", "Marie"),
        ("sentence", '"Wake up," said Ann-', "Marie"),
        ("plain", "wake up said ann ", "marie"),
    ],
)
def test_the_context_style_determines_the_query_text(style, expected_before, expected_target):
    assert list(iter_word_starts(LINE, style))[-1] == Query(expected_before, "", expected_target)


def test_unpunctuated_context_keeps_numbers():
    assert list(iter_word_starts(LINE, "plain"))[1].before == "it's 9 "


@pytest.mark.parametrize(("min_prefix_length", "expected_keys"), [(0, 1), (2, 3), (4, 5), (5, 6), (99, 6)])
def test_a_word_costs_its_typed_letters_plus_one_key(min_prefix_length, expected_keys):
    def suggest(query):
        return ["other", "LEMON"] if len(query.prefix) >= min_prefix_length else []

    assert list(simulate_typing([Query("a ", "", "lemon")], suggest)) == [(expected_keys, ["lemon"])]


def test_the_longest_matching_phrase_is_picked_with_one_key():
    def suggest(query):
        return ["yes", "Yes I do not", "YES I", "do so"] if query.prefix else []

    entries = simulate_typing(iter_word_starts(Line(1, "Yes, I do.")), suggest, phrases=True)
    assert list(entries) == [(2, ["Yes", "I"]), (3, ["do"])]


def test_target_rank_ignores_case_and_apostrophe_style_but_requires_the_apostrophe():
    assert Query("", "", "it's").find_target_rank(["its", "It’s"]) == 2
    assert Query("", "", "it's").find_target_rank(["its"]) is None


def test_grouped_taps_replace_each_letter_with_its_key():
    query = build_tap_model("telephone", None, False).convert_prefix(Query("See ", "Zoë's", "Zoë's"), LAYOUT)
    assert (query.text, query.taps) == ("See ", ("wxyz", "mno", "def", "pqrs"))


def test_scattered_taps_are_gaussian_around_the_key_and_stable_as_the_prefix_grows():
    queries = [Query(f"{number} ", "go", "good") for number in range(500)]
    point_model, nearest_model = ScatteredTaps(0.5), ScatteredTaps(0.5, nearest=True)
    xs, ys = zip(*(point_model.convert_prefix(query, LAYOUT).taps[0] for query in queries), strict=True)
    assert (statistics.mean(xs), statistics.mean(ys)) == pytest.approx((4.75, 1.5), abs=0.07)
    assert (statistics.stdev(xs), statistics.stdev(ys)) == pytest.approx((0.5, 0.5), abs=0.05)
    assert point_model.convert_prefix(queries[0]._replace(prefix="g"), LAYOUT).taps == ((xs[0], ys[0]),)
    letters = [nearest_model.convert_prefix(query, LAYOUT).prefix[0] for query in queries]
    assert 200 < letters.count("g") < 280
