"""Tests of Spanish, French and German prediction on the real model."""

import pytest

from predictor import Predictor
from predictor.evaluation.runner import KeyboardOptions, evaluate_typing
from predictor.evaluation.simulator import Line
from predictor.language.language import load_language
from predictor.serve.completions import complete_word
from predictor.text.normalization import normalize_word


@pytest.fixture(scope="module")
def predictors(model):
    """Return a predictor for each language code, shared so that each primer is prefilled only once."""
    return {code: Predictor(model, language=code) for code in ("es", "fr", "de")}


def predict_words(predictor, text, **options):
    return predictor.predict(text, deadline_ms=None, **options).words


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("es", "Nos vemos manan", "mañana"),
        ("es", "Yo tambien", "también"),
        ("es", "Vale. ¿dond", "Dónde"),
        ("es", "Oye, ¿quie", "quieres"),
        ("es", "Vivo en espan", "España"),
        ("es", "ESTOY MUY CANSAD", "CANSADO"),
        ("fr", "Le bus est en reta", "retard"),
        ("fr", "Il est à l'hop", "hôpital"),
        ("fr", "J'appelle ma soeu", "sœur"),
        ("fr", "Il pleut aujourdh", "aujourd'hui"),
        ("fr", "Oui, cest", "c'est"),
        ("fr", "Tu viens ? merc", "Merci"),
        ("de", "Sie ist sehr fleissi", "fleißig"),
        ("de", "Ich brauche meinen rollstu", "Rollstuhl"),
        ("de", "Mach bitte die Tuer", "Tür"),
        ("de", "Ich bin sehr mud", "müde"),
        ("de", "Wo ist die rollstuhlbat", "Rollstuhlbatterie"),
        ("de", "Das ist meine Lieblingszahnb", "Lieblingszahnbürste"),
    ],
)
def test_prediction_restores_diacritics_and_case_and_completes_compounds(predictors, code, text, expected):
    assert expected in predict_words(predictors[code], text)[:2]


def test_context_determines_german_noun_capitalization(predictors):
    assert "Leben" in predict_words(predictors["de"], "Das ist mein ganzes leb")
    assert "leben" in predict_words(predictors["de"], "Wir wollen in Berlin leb")


def test_prefix_distinguishes_eszett_from_double_s(predictors):
    assert "Maße" in predict_words(predictors["de"], "Die Maß", limit=10)
    assert "Masse" in predict_words(predictors["de"], "Die Mass", limit=10)


def test_no_compound_is_generated_from_a_slur_or_a_blocked_word(model):
    predictor = Predictor(model, language="de")
    assert not any(
        "kanake" in normalize_word(word) for word in predict_words(predictor, "Der Rollstuhlkana", limit=10)
    )
    predictor.block("Batterie")
    assert "Rollstuhlbatterie" not in predict_words(predictor, "Wo ist die Rollstuhlbat")


@pytest.mark.parametrize("apostrophe", "'’")
def test_an_elision_and_the_following_word_are_predicted_separately(predictors, apostrophe):
    text = f"J{apostrophe}ai soif, je veux de l"
    elision_prediction = predictors["fr"].predict(text, deadline_ms=None)
    assert f"l{apostrophe}" in elision_prediction.words[:2]
    text = elision_prediction.insert(text, f"l{apostrophe}") + "e"
    # With limit=5, an exact result would exceed the row budget.
    word_prediction = predictors["fr"].predict(text, 3, deadline_ms=None)
    assert (word_prediction.prefix, word_prediction.exact) == ("e", True)
    assert "eau" in word_prediction.words
    assert word_prediction.insert(text, "eau").endswith(f" de l{apostrophe}eau ")


def test_a_phrase_continues_after_an_elision(predictors):
    assert "qu'il" in predictors["fr"].phrases("Je crois qu", 5, deadline_ms=None).words


def test_complete_word_never_returns_an_elision_alone(predictors):
    assert "l'" not in complete_word(predictors["fr"], "Je veux de ", "l", 5, deadline_ms=60_000)
    assert "l'eau" in complete_word(predictors["fr"], "Je veux de ", "l'e", 5, deadline_ms=60_000)


def test_the_unaided_cost_of_an_elision_counts_its_apostrophe_and_no_space(predictors):
    rows = evaluate_typing(predictors["fr"], KeyboardOptions(), Line(1, "J'ai soif", language="fr"))
    assert [(row["target"], row["unaided"]) for row in rows if "keys" in row] == [
        ("J'", 2),
        ("ai", 3),
        ("soif", 5),
    ]


@pytest.mark.parametrize(
    ("code", "text", "letter"),
    [("es", "Yo tambi", "é"), ("fr", "Mon père et ma m", "è"), ("de", "Ich wei", "ß"), ("de", "Ich mu", "s")],
)
def test_letter_probabilities_cover_the_alphabet(predictors, code, text, letter):
    probabilities = predictors[code].letters(text, deadline_ms=None)
    assert set(probabilities) == {*load_language(code).alphabet, "'", " "}
    assert sum(probabilities.values()) == pytest.approx(1)
    assert probabilities[letter] > 0.5


@pytest.mark.parametrize("code", ["es", "fr", "de"])
def test_an_english_word_is_offered_only_if_the_context_contains_it(predictors, code):
    english_words = {"the", "this", "that", "thanks", "thursday", "they", "think"}
    assert english_words.isdisjoint(map(normalize_word, predict_words(predictors[code], "Th", limit=10)))
    assert "Thursday" in predict_words(predictors[code], "Thursday. Thu")


@pytest.mark.parametrize("prefix", ["Zb", "Zbgi"])
@pytest.mark.parametrize("code", ["es", "fr", "de"])
def test_a_multi_token_name_from_the_context_is_found_within_the_row_budget(predictors, code, prefix):
    assert "Zbigniewski" in predict_words(predictors[code], f"Zbigniewski? Hm. {prefix}")


def test_a_request_can_override_the_language(model, predictors):
    predictor = Predictor(model)
    english_prediction = predictor.predict("Hola, bu", deadline_ms=None)
    assert (
        predict_words(predictor, "Hola, bu", language="es")
        == predict_words(predictors["es"], "Hola, bu")
        != english_prediction.words
    )
    predictor.reset()
    assert predictor.predict("Hola, bu", deadline_ms=None) == english_prediction


def test_excluded_words_do_not_consume_the_row_budget(predictors):
    excluded_words = []
    for _ in range(8):
        page = predict_words(predictors["de"], "Ich möchte heute ", exclude=excluded_words)
        assert len(page) == 5
        excluded_words += page


def test_a_complete_word_that_no_other_word_extends_can_start_a_phrase(predictors):
    phrases = predictors["fr"].phrases("Il pleut aujourd'hui", deadline_ms=None).words
    assert phrases and all(phrase.startswith("aujourd'hui ") for phrase in phrases)
