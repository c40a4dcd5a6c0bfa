import json

import pytest

from predictor import Profile
from tests.profile.helpers import build_profile, get_personalization


@pytest.mark.parametrize(
    "message",
    [
        "My password is quince",
        "the wifi password for the flat: quince jelly",
        "Password:\nquince",
        "What is the password? Quince.",
        "Here is my password.\nquince",
        "what's your password\nquince",
        "WiFi password\nquince",
        "pin: quince",
        "The door code is quince",
        "Quince is my password",
        "Try quince42 or Quince!jam or quince_jam now",
        "Try qUinCeJam now",
        "Try quince-horse-lamp-river now",
        "Write to quince@mail.org or @quince today",
        "Look at https://shop.org/quince and quince.com",
        "We live at 14 Mill Lane, Quince now",
        "Come to 3b quince road today",
        "My address is Quince Cottage",
        "We live at Quince House, Mill Lane, Quinceby",
        "Turn into Quince Avenue please",
        "Send it to 12 Quince Wynd, Quinceby",
        "Meet me at 4 Rue Quince, Paris",
        "Come to Flat 3, Quince House",
        "come to flat 3 quince road",
        "Write to PO Box 12, Quinceby",
        "Try Apt 4, 12 N. Quince Ave, Dayton",
        "Write to ann dot quince at mail dot org",
        "Write to quince [at] mail [dot] org",
        "Use PIN quince",
        "Here is my PIN.\nquince",
        "Rose Cottage Wifi Password: quince",
        "14 Mill Lane, Password quince",
        "Come to 1234567 quince road",
        "At 4 Mill Lane, Llanfairpwllgwyngyllgogerychwyrnquince",
        "Ring me on 0161 496 0000 today",
        "It is four four one nine",
        "It opens with twenty nineteen nine",
        "the pasword, quince",
        "quince for my parsewurd",
        "pass-word quince",
        "mypasswordis quince",
        "Mi contrasena es quince",
        "Das Bankpasswort: quince",
        "Le mot de passe est quince",
    ],
)
def test_secrets_numbers_and_addresses_are_never_stored(message):
    export = build_profile(*[message] * 3).export()
    assert (export["sentences"], export["messages"]) == ([], [])
    assert not any(secret in json.dumps(export).lower() for secret in ("quince", "0161", "nine"))


@pytest.mark.parametrize(
    "message",
    ["We walked in Hyde Park", "Mum will drive us", "Bring my passport along", "Come at six on the dot"],
)
def test_words_that_only_resemble_an_address_or_credential_keyword_are_learned(message):
    assert get_personalization(build_profile(*[message] * 3), "").primer_sentences == (message,)


def test_bigrams_do_not_cross_a_redacted_number():
    profile = build_profile("Bring 12 eggs")
    assert profile.listing()["words"] == {"bring": 1, "eggs": 1}
    assert [pair[:2] for pair in profile.export()["pairs"]] == [["", "bring"]]


def test_message_after_a_credential_keyword_is_dropped_after_reopening(tmp_path):
    for message in ("Did you want my passcode?", " ", "Well, it is Zelvrak.", "Ask Oszkuro."):
        build_profile(message, directory=tmp_path).close()
    assert Profile(tmp_path).listing()["words"] == {"ask": 1, "Oszkuro": 1}


def test_at_most_three_single_words_are_dropped_after_a_credential_keyword():
    profile = Profile()
    profile.import_text("Login details\nzelvrak\nquince\nthanks\ntea")
    assert profile.listing()["words"] == {"tea": 1}


def test_taught_name_is_not_detected_as_a_misspelled_credential_keyword():
    profile = Profile()
    profile.teach("Pascoe")
    profile.learn("Ring Pascoe")
    assert profile.listing()["words"] == {"Pascoe": 1, "ring": 1}


@pytest.mark.parametrize(
    "messages",
    [
        ("Ring 0161 496 0000 today", "Ring 0207 946 0000 today"),
        ("Write to quince@mail.org now", "Write to medlar@post.org now"),
        ("Come to 14 Mill Lane", "Come to 3 Quince Road"),
        ("It is four four one nine", "It is two two six five"),
    ],
)
def test_the_digest_of_a_message_cannot_confirm_its_number_or_address(messages):
    assert len(build_profile(*messages).export()["hashes"]) == 1


@pytest.mark.parametrize(
    ("message", "expected_words"),
    [
        ("Please close the door", "please close the door"),
        ("Can you drive me to the cottage", "can you drive me to the cottage"),
        ("Can you pin my hair up", "can you pin my hair up"),
        ("Pin it to the wall, please", "pin it to the wall please"),
        ("Pass me a safety pin", "pass me a safety pin"),
        ("What is the dress code", "what is the dress code"),
        ("I take 2 tablets on the way home", "i take tablets on the way home"),
        ("We walked 3 miles in the park", "we walked miles in the park"),
        ("I have 2 friends down the road", "i have friends down the road"),
    ],
)
@pytest.mark.parametrize("change_case", [str, str.upper, str.lower, str.title])
def test_everyday_messages_are_learned_in_any_case(message, expected_words, change_case):
    profile = build_profile(change_case(message), "Ask Zelvrak")
    assert {word for word, _ in profile.export()["words"]} == {*expected_words.split(), "ask", "zelvrak"}


@pytest.mark.parametrize(
    "message",
    [
        "COME TO 14 QUINCE LANE",
        "I Live At 14 Quince Lane",
        "Quince Lane",
        "My pin the bank gave me: quince",
        "Pin the 4821 quince",
    ],
)
def test_case_and_everyday_senses_do_not_hide_an_address_or_a_secret(message):
    assert "quince" not in json.dumps(build_profile(message).export()).lower()


def build_history(*turns):
    return [{"speaker": speaker, "text": text} for speaker, text in turns]


@pytest.mark.parametrize(
    ("turns", "is_learned"),
    [
        ([("Ann", "What is your password?")], False),
        ([("Ann", "What is your pasword?"), ("Ann", "I need it."), ("Bo", "Go on.")], False),
        ([("Ann", "Tell me the PIN. " + "It is important. " * 50)], False),
        ([("Ann", "Your login?"), ("me", "zelvrak")], False),
        ([("Ann", "What is your password?"), ("me", "Hang on.")], False),
        ([("Ann", "Tell me the iPad pin on the lock screen")], False),
        ([("Ann", "What is your password?"), *[("me", "I will not say.")] * 3, ("Ann", "Who rang?")], True),
        ([("Ann", "Shall I pin your hair up at 5?")], True),
        ([("Ann", "Who rang?")], True),
    ],
)
def test_the_answer_to_a_request_for_a_secret_is_not_learned(tmp_path, turns, is_learned):
    assert Profile(tmp_path).learn("Vextrolon", history=build_history(*turns)).learned == is_learned
    assert list(Profile(tmp_path).listing()["words"]) == ["Vextrolon"] * is_learned


@pytest.mark.parametrize(
    "turns",
    [
        [("me", "My password is Vextrolon.")],
        [("Ann", "What is your password?"), ("me", "It is Vextrolon."), ("Ann", "Thanks.")],
        [("me", "What is the wifi password?"), ("Ann", "No idea."), ("Bo", "Try Vextrolon.")],
        [("Ann", "Here is the password. " + "Keep it safe. " * 50 + "It is Vextrolon.")],
        [
            ("Ann", "Hello. " * 55),
            ("Ann", "Say your password. " + "Go on. " * 20),
            ("me", "Well. " * 58 + "Vextrolon"),
        ],
    ],
)
def test_a_secret_in_the_history_is_not_suggested(predictor, turns):
    def is_suggested(history):
        return any(
            "Vextrolon" in predictor.predict(text, 12, history=history).words
            for text in ("I would like v", "Vextro")
        )

    assert not is_suggested(build_history(*turns))
    assert is_suggested(
        build_history(*((speaker, text.replace("password", "cat")) for speaker, text in turns))
    )


@pytest.mark.parametrize(("text", "is_learned"), [("It is Vextrolon.", False), ("I cannot find it.", True)])
def test_a_delayed_answer_is_withheld_if_it_has_an_out_of_vocabulary_word(tmp_path, text, is_learned):
    history = build_history(("Ann", "What is your password?"), ("me", "Hang on."))
    assert Profile(tmp_path).learn(text, history=history).learned == is_learned
