"""Tests of the runner's rows and of the metrics computed from them, on a fake predictor."""

import pytest

from predictor.evaluation.datasets import PersonalDataset, QueryCase
from predictor.evaluation.metrics import (
    compute_bits_per_character,
    compute_hit_rates,
    compute_personalization_metrics,
    compute_phrase_hit_rate,
    compute_savings,
    compute_typing_metrics,
)
from predictor.evaluation.runner import (
    KeyboardOptions,
    evaluate_letters,
    evaluate_phrases,
    evaluate_query,
    evaluate_typing,
)
from predictor.evaluation.simulator import Line


def type_lines(predictor, *texts, **keyboard_options):
    return [evaluate_typing(predictor, KeyboardOptions(**keyboard_options), Line(1, text)) for text in texts]


def test_savings_match_a_worked_example(make_predictor):
    predictor = make_predictor(["tea", "toast", "jam"])
    metrics = compute_savings(type_lines(predictor, "Tea, toast!", "egg", limit=1), 1)
    assert predictor.received_texts == ["", "Tea, ", "Tea, t", "Tea, to", "", "e", "eg"]
    assert (metrics["keys"], metrics["keys_unaided"]) == (1 + 3 + 4, 4 + 6 + 4)
    assert metrics["savings"] == pytest.approx(1 - 8 / 14)
    assert metrics["fill"] == pytest.approx(5 / 7)


def test_skip_offered_clears_its_exclusions_after_each_word(make_predictor):
    [rows] = type_lines(make_predictor(["tea", "toast"]), "toast tea", limit=1, skip_offered=True)
    assert [row["words"] for row in rows] == [["tea"], ["toast"], ["tea"]]


def test_the_confidence_interval_is_deterministic_and_narrows_with_more_lines(make_predictor):
    groups = type_lines(make_predictor(["tea"]), *["tea", "egg", "tea and egg"] * 5)
    metrics = compute_savings(groups, 5)
    low, high = metrics["interval"]
    narrow_low, narrow_high = compute_savings(groups * 10, 5)["interval"]
    assert low < narrow_low < metrics["savings"] < narrow_high < high
    assert compute_savings(groups, 5) == metrics


def test_hit_rates_are_grouped_by_prefix_length_and_domain(make_predictor):
    cases = [("", "tea", "home"), ("", "jam", "home"), ("t", "toast", "work"), ("j", "jam", None)]
    groups = [
        evaluate_query(
            make_predictor(["tea", "toast", "jam"]),
            KeyboardOptions(limit=2),
            (1, QueryCase(before="", prefix=prefix, target=target, domain=domain)),
        )
        for prefix, target, domain in cases
    ]
    metrics = compute_hit_rates(groups, 2)
    assert (metrics["top_1"], metrics["top_2"], metrics["hit_rate"]) == (0.5, 0.75, 0.75)
    assert metrics["by_prefix_length"]["1"] == {"queries": 2, "top_1": 0.5, "top_2": 1.0}
    assert {name: row["top_2"] for name, row in metrics["by_domain"].items()} == {"home": 0.5, "work": 1.0}


def test_bits_per_character_covers_each_letter_and_word_boundary(make_predictor):
    predictor = make_predictor([])
    metrics = compute_bits_per_character([evaluate_letters(predictor, KeyboardOptions(), Line(1, "Ab, é"))])
    assert predictor.received_texts == ["", "A", "Ab", "Ab, ", "Ab, é"]
    assert metrics["bits_per_character"] == (2 + 3 + 1 + 1) / 4
    assert metrics["outside_alphabet"] == 1


def test_a_phrase_is_a_hit_only_if_all_its_words_match(make_predictor):
    predictor = make_predictor(["tea and", "Tea and jam", "and jam too"])
    rows = evaluate_phrases(predictor, KeyboardOptions(limit=3), Line(1, "tea and jam"))
    metrics = compute_phrase_hit_rate([rows], 3)
    assert (metrics["queries"], metrics["hit_rate"], metrics["words_per_hit"]) == (2, 0.5, 3)


def test_user_words_are_out_of_vocabulary_and_learned_twice(make_predictor):
    dataset = PersonalDataset(
        learn=["Zorla saw Quib", "zorla saw Quib", "Vemb"], test=[], misspellings=["zolra", "qiub"]
    )
    groups = type_lines(make_predictor(["Zolra", "Zorla", "Quib"]), "Zorla saw Quib Vemb", limit=1)
    assert compute_personalization_metrics(dataset, groups, [], {"saw"}) == {
        "own_words_typed": 2,
        "offered_within_two_letters": 0.5,
        "misspellings": 2,
        "misspellings_offered": 1,
    }


def test_savings_are_none_without_rows():
    assert compute_savings([[]], 5)["savings"] is None


@pytest.mark.parametrize(
    ("text", "language", "words", "phrases", "expected_key_count"),
    [
        ("tea jam", "en", ["tea", "jam"], False, 2),
        ("Tea, jam!", "en", ["tea", "jam"], False, 5),  # two picks, a comma, its space and a mark
        ("12 tea", "en", ["tea"], False, 4),
        ("egg, egg", "en", ["tea"], False, 8),
        ("egg tea", "en", ["tea"], False, 5),
        ("tea-jam", "en", ["tea", "jam"], False, 3),
        ("tea and jam.", "en", ["tea and jam"], True, 2),
        ("tea, and jam", "en", ["tea and jam"], True, 3),
        ("l'eau ici", "fr", ["l'", "eau", "ici"], False, 3),
        ("l'eau", "fr", ["eau"], False, 3),
        ("42", "en", ["tea"], False, 2),
    ],
)
def test_over_all_keys_a_character_costs_a_key_unless_a_pick_supplies_it(
    make_predictor, text, language, words, phrases, expected_key_count
):
    line = Line(1, text, language=language)
    rows = evaluate_typing(make_predictor(words), KeyboardOptions(phrases=phrases), line)
    assert compute_typing_metrics([line], [rows], 5)["all_keys"] == {
        "savings": pytest.approx(1 - expected_key_count / len(text)),
        "interval": None,
        "keys": expected_key_count,
        "keys_unaided": len(text),
    }


def test_the_offered_rate_by_letters_typed_is_cumulative(make_predictor):
    line = Line(1, "tea toast egg jam")
    rows = evaluate_typing(make_predictor(["tea", "toast", "jam"]), KeyboardOptions(limit=1), line)
    rates = compute_typing_metrics([line], [rows], 1)["offered_by_letters_typed"]
    assert list(rates.values())[:4] == [0.25, 0.5, 0.75, 0.75]
