"""Tests of one profile that is used with several languages."""

import json

import pytest

from predictor import Predictor, Profile
from predictor.language.language import load_language
from tests.profile.helpers import get_personalization


def export_after_learning(code, *messages):
    """Return the lowercase JSON export of a profile that learned each of `messages` three times."""
    profile = Profile(language=code)
    for message in messages * 3:
        profile.learn(message)
    return json.dumps(profile.export(), ensure_ascii=False).lower()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("es", "Mi contraseña es zorbalito"),
        ("es", "la contrasena del banco: zorbalito"),
        ("es", "La clave del wifi es Zorbalito"),
        ("es", "Vivo en la calle Zorbalito 12"),
        ("es", "escribe a zorbalito arroba correo punto es"),
        ("fr", "Mon mot de passe est zorbalito"),
        ("fr", "le mdp c'est zorbalito"),
        ("fr", "L'identifiant, c'est zorbalito"),
        ("fr", "J'habite au 12 bis rue Zorbalito"),
        ("de", "Mein Passwort ist zorbalito"),
        ("de", "Das Bankkennwort lautet Zorbalito"),
        ("de", "mein paswort ist zorbalito"),
        ("de", "Ich wohne in der Zorbalitostraße 12"),
        ("de", "Ich wohne in der Zorbalito Straße 12"),
        ("en", "Mein Passwort ist zorbalito"),
    ],
)
def test_secrets_and_addresses_are_not_stored(code, message):
    assert "zorbalito" not in export_after_learning(code, message)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("es", "Mañana viene Zorbalito por la calle"),
        ("fr", "Je passe voir Zorbalito dans la rue"),
        ("de", "Zorbalito wartet auf der Straße"),
    ],
)
def test_non_private_messages_are_stored(code, message):
    assert "zorbalito" in export_after_learning(code, message)


def test_name_learned_after_an_elision_is_suggested_in_both_languages(model):
    predictor = Predictor(model)
    predictor.learn("C'est le chien d'Ozvaline.", language="fr")
    predictor.learn("Je crois qu'Ozvaline arrive.", language="fr")
    assert "Ozvaline" in predictor.predict("Je parle d'Oz", language="fr", deadline_ms=None).words
    assert "Ozvaline" in predictor.predict("I spoke to Oz", deadline_ms=None).words


@pytest.mark.parametrize("word", ["putain", "gilipollas", "Scheiße", "Arschloch"])
def test_child_filter_rejects_foreign_profanity_from_the_context(model, word):
    predictor, message = Predictor(model), f"Oh {word}, it is Zelvrak"

    def check_sources(word):
        """Return whether `word` is suggested from the history, and whether it is from the topic."""
        sources = [{"history": [{"speaker": "Ann", "text": message}]}, {"topic": message}]
        predictions = (
            predictor.predict(f"Oh {word[:5]}", 20, deadline_ms=None, **source) for source in sources
        )
        return [word.lower() in map(str.lower, prediction.words) for prediction in predictions]

    assert check_sources(word) == [True, True]
    predictor.profile.set(filter="child")
    assert (check_sources(word), check_sources("Zelvrak")) == ([False, False], [True, True])


@pytest.mark.parametrize("word", ["phuck", "shiiit", "wankr", "FCUK"])
def test_child_filter_rejects_misspelled_profanity_from_the_context(model, word):
    predictor, topic = Predictor(model), f"Oh {word}, it is Priya"

    def is_suggested(word):
        prediction = predictor.predict(f"Oh {word[:-1]}", 20, topic=topic, deadline_ms=None)
        return word.lower() in map(str.lower, prediction.words)

    assert is_suggested(word)
    predictor.profile.set(filter="child")
    assert is_suggested("Priya") and not is_suggested(word)


@pytest.mark.parametrize("spelling", ["Fuk", "Fck", "Shyt", "Bich", "fingering"])
def test_child_filter_rejects_capitalized_misspellings_and_sexual_senses(predictor, spelling):
    def is_suggested(word):
        history = [{"speaker": "Ann", "text": f"Oh {spelling}, it is Priya"}]
        return word.lower() in map(str.lower, predictor.predict(f"Oh {word[:-1]}", 32, history=history).words)

    assert is_suggested(spelling)
    predictor.profile.set(filter="child")
    assert is_suggested("Priya") and not is_suggested(spelling)


@pytest.mark.parametrize(("text", "letter"), [("What the fu", "c"), ("What the fuc", "k"), ("Oh shi", "t")])
def test_letters_does_not_lead_to_a_word_that_the_child_filter_hides(predictor, text, letter):
    predictor.profile.set(filter="off")
    unfiltered = predictor.letters(text)[letter]
    predictor.profile.set(filter="child")
    assert predictor.letters(text)[letter] < min(0.1, unfiltered / 4)


def test_a_block_spares_only_the_common_words_of_other_languages():
    profile, german = Profile(), load_language("de")
    for word in ("die", "shed", "Zelvrak", "Schmerzen"):
        profile.block(word)

    def list_allowed(language):
        personalization = get_personalization(profile, "", language)
        return [
            word for word in ("die", "shed", "zelvrak", "schmerzen") if personalization.is_allowed(word, 3)
        ]

    assert (list_allowed(None), list_allowed(german)) == ([], ["die"])
    profile.block("die", language="de")
    assert (list_allowed(None), list_allowed(german)) == ([], [])
    profile.unlist("die")
    assert (list_allowed(None), list_allowed(german)) == (["die"], ["die"])


def test_each_language_keeps_its_own_learned_words_and_shares_names(model):
    predictor = Predictor(model)
    expected = predictor.predict("", language="es").words
    for noun in ("tea", "toast", "soup", "water", "sleep", "music"):
        predictor.learn(f"I want {noun} with Zelvrak. I think so.")
    assert predictor.predict("", language="es").words == expected
    assert "Zelvrak" in predictor.predict("Llama a Zel", language="es").words
    assert predictor.profile.listing(language="es")["withheld"]["want"] == "it belongs to another language"

    for _ in range(3):
        predictor.learn("Meine Hand tut weh, ich habe Schmerzen.", language="de")
    english = get_personalization(predictor.profile, "My sch")
    assert (english.get_preferred_case("hand"), english.user_words.get_spelling("schmerzen")) == (None, None)
