"""Phrases, alone and sharing the slots, on the real model."""

import random
from itertools import combinations, product

import pytest

from predictor import Predictor, Profile, Suggestion
from predictor.language.language import load_language
from predictor.request import Request
from predictor.search import phrases as phrase_search
from predictor.search.phrases import KEYS_SAVED_PER_EXTRA_WORD, select_suggestions
from predictor.search.query import Query


def test_phrases_share_the_slots_only_when_asked(shared_predictor):
    result = shared_predictor.predict("I would li", phrases=True)
    assert (result.words[:2], result.prefix, result.exact) == (["like", "like to"], "li", False)
    assert not any(" " in word for word in shared_predictor.predict("I would li").words)


def test_a_phrase_may_begin_with_the_word_just_typed(shared_predictor):
    assert (
        shared_predictor.predict("Thank", phrases=True).words[0]
        == shared_predictor.phrases("Thank").words[0]
        == "Thank you"
    )


def test_a_phrase_is_cased_throughout(shared_predictor):
    assert "Can I" in shared_predictor.phrases("Ca", 5).words
    assert all(phrase.isupper() for phrase in shared_predictor.phrases("THANK Y").words)


def test_an_excluded_phrase_excludes_its_extensions(shared_predictor):
    words = shared_predictor.predict("I would li", phrases=True, exclude=["Like  to"]).words
    assert (words[0], len(words)) == ("like", 5)
    assert not any(word.startswith("like to") for word in words)
    assert not any(
        phrase.startswith("like ")
        for phrase in shared_predictor.phrases("I would li", exclude=["like"]).words
    )


def test_a_blocked_word_is_in_no_phrase(predictor):
    predictor.block("to")
    assert "like to" not in predictor.predict("I would li", phrases=True).words


@pytest.mark.parametrize("text", ["Please open the ", "Please please ", "Could you shut the wi", "No no no "])
def test_the_best_phrase_stops_where_a_person_would(shared_predictor, text):
    phrases = [phrase.lower().split() for phrase in shared_predictor.phrases(text).words]
    assert phrases[0][-1] not in ("and", "or", "the", "for")
    assert all(len(set(phrase)) > 1 for phrase in phrases)


@pytest.mark.parametrize("max_words", [2, 3])
def test_a_second_word_costs_no_pass_and_a_third_costs_one(predictor, monkeypatch, max_words):
    monkeypatch.setattr(phrase_search, "MAX_PHRASE_WORDS", max_words)
    predictor.predict("I would li")
    pass_count = predictor.passes
    assert "like to" in predictor.predict("I would li", phrases=True).words
    assert predictor.passes - pass_count == max_words - 2


def test_phrases_never_depend_on_earlier_requests(shared_predictor, model):
    fresh = Predictor(model)
    for end in range(0, 24, 3):
        fresh.reset()
        text = "Thank you for the lovely"[:end]
        for request in (
            lambda p, t: p.phrases(t, deadline_ms=None),
            lambda p, t: p.predict(t, phrases=True, deadline_ms=None),
        ):
            assert request(shared_predictor, text) == request(fresh, text)


def test_the_slots_save_nearly_as_many_keys_as_the_best_set():
    messages = [" ".join(words) for words in product("ab", repeat=3)]
    optimality_ratios, query = [], Query.from_request(Request(limit=3), load_language(), Profile())
    for seed in range(100):
        rng = random.Random(seed)
        probabilities = {message: rng.random() ** 3 / 8 for message in messages}
        texts = sorted({message[:end] for message in messages for end in (1, 3, 5)})

        def count_keys_saved(suggestions, probabilities=probabilities):
            longest = {
                m: max((t for t in suggestions if m.startswith(t)), key=len, default="") for m in messages
            }
            return sum(
                probabilities[m] * (1 + KEYS_SAVED_PER_EXTRA_WORD * t.count(" "))
                for m, t in longest.items()
                if t
            )

        candidates = [
            Suggestion(t, sum(p for m, p in probabilities.items() if m.startswith(t))) for t in texts
        ]
        suggestions = select_suggestions(dict.fromkeys(candidates, 1), query)
        selected = [suggestion.text for suggestion in suggestions]
        optimality_ratios.append(
            count_keys_saved(selected) / max(map(count_keys_saved, combinations(texts, 3)))
        )
    assert min(optimality_ratios) > 0.8
    assert sum(optimality_ratios) > 97
