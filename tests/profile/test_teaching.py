from itertools import product

import pytest

from predictor import InputError, Predictor, Profile
from tests.profile.helpers import build_profile, get_entries, get_personalization, get_suggestion

TELEPHONE_KEYS = ["abc", "def", "ghi", "jkl", "mno", "pqrs", "tuv", "wxyz"]
NOUNS = [
    "tea",
    "toast",
    "jam",
    "soup",
    "rice",
    "milk",
    "cake",
    "eggs",
    "beans",
    "peas",
    "fish",
    "chips",
    "pie",
]


def build_taught_profile(*entries):
    profile = Profile()
    profile.teach_all(entries)
    return profile


@pytest.mark.parametrize(
    ("entry", "text", "expected"),
    [
        ("Pen y Fan", "We climbed pe", "Pen y Fan"),
        ("Pen y Fan", "We climbed Pen ", "y Fan"),
        ("Pen y Fan", "We climbed Peny", "Pen y Fan"),
        ("Pen y Fan", "We climbed ", None),
        ("Gran’s flat", "At gran's f", "flat"),
        ("Gran’s flat", "At grans", "Gran’s flat"),
        ("Jo-Beth", "Ask Jo-b", "Beth"),
        ("Jo-Beth", "Ask Jo ", None),
        ("U2", "Play U", "U2"),
        ("U2", "Play U2", None),
        ("0161 496 0000", "Ring 016", "0161 496 0000"),
        ("0161 496 0000", "Ring 0161 4", "496 0000"),
        ("+44 161 496 0000", "Ring +44 ", "161 496 0000"),
        ("jo@mail.example", "Write to jo@m", "jo@mail.example"),
        ("Crème Brûlée", "I want creme b", "Brûlée"),
    ],
)
def test_entry_is_completed_verbatim_from_the_current_chunk(entry, text, expected):
    assert get_entries(build_taught_profile(entry), text) == ([expected] if expected else [])


def test_top_suggestion_inserts_the_taught_entry(model):
    predictor = Predictor(model)
    predictor.teach("0161 496 0000", shortcut="tel")
    predictor.teach("4 Quince Wynd, Quinceby QB1 2XY", shortcut="a1")
    predictor.teach("iPlayer")
    predictor.teach("Give me a moment to type.")
    for text, expected in [
        ("Ring Tel", "Ring 0161 496 0000 "),
        ("Ring 016", "Ring 0161 496 0000 "),
        ("Go to a1", "Go to 4 Quince Wynd, Quinceby QB1 2XY "),
        ("Put on ipl", "Put on iPlayer "),
    ]:
        for phrases in (False, True):
            prediction = predictor.predict(text, phrases=phrases, deadline_ms=None)
            assert prediction.insert(text, prediction.words[0]) == expected
    assert "Give me a moment to type." in predictor.phrases("gi", deadline_ms=None).words
    assert "tell" in predictor.predict("Please tel", deadline_ms=None).words


def test_taught_message_with_a_secret_or_profanity_needs_a_minimum_prefix():
    profile = build_taught_profile("My PIN is 4419.", "My bloody arse hurts.", "My feet are cold.")
    assert get_entries(profile, "", is_message=True) == ["My feet are cold."]
    assert [get_entries(profile, f"My {prefix}", is_message=True) for prefix in ("pin", "blo")] == [
        ["PIN is 4419."],
        ["bloody arse hurts."],
    ]


def test_short_entry_with_a_credential_keyword_needs_a_minimum_prefix():
    profile = build_taught_profile("My PIN is 4419", "password quince7", "Pen y Fan")
    assert [get_entries(profile, text) for text in ("M", "My ", "Have a p")] == [[], [], ["Pen y Fan"]]
    assert [get_entries(profile, text) for text in ("My pin", "pas")] == [
        ["PIN is 4419"],
        ["password quince7"],
    ]


def test_taught_word_overrides_the_filter_after_three_letters_but_not_the_blocklist():
    profile = build_taught_profile("spastic", "Zelvrak", ("Zelvrak Hall", "zh"))
    assert [
        get_personalization(profile, "").is_allowed("spastic", letter_count) for letter_count in (2, 3)
    ] == [False, True]
    profile.block("zelvrak")
    assert not (
        get_suggestion(profile, "Zelvrak") or get_entries(profile, "Zel") or get_entries(profile, "zh")
    )
    assert profile.listing()["withheld"] == {"Zelvrak": "it is blocked"}


def test_teaching_again_updates_the_spelling_and_keeps_the_shortcuts():
    profile = build_taught_profile("pen y fan", ("pen y fan", "pyf"), "Pen y Fan", ("Pontypool", "pyf"))
    assert profile.listing()["taught"] == [
        {"text": text, "shortcut": "pyf"} for text in ("Pen y Fan", "Pontypool")
    ]
    assert get_entries(profile, "To PYF") == ["Pontypool", "Pen y Fan"]


def test_forgetting_a_word_keeps_the_other_entries_that_contain_it():
    profile = build_profile("Open the door for Zelvrak")
    profile.teach_all(["Open the door, Zelvrak.", "Shut the gate.", "Zelvrak", "U2", "🙂"])
    assert [profile.forget(text) for text in ("the", "Zelvrak", "u2", "🙂")] == [True] * 4
    assert profile.forget("Pen y Fan") is False
    assert [entry["text"] for entry in profile.listing()["taught"]] == [
        "Open the door, Zelvrak.",
        "Shut the gate.",
    ]
    assert profile.find_entries("zelvrak") == ["Open the door, Zelvrak."]


@pytest.mark.parametrize(
    ("entry", "revealing_prefix"),
    [
        ("4929 1234 5678 9012", "492"),
        ("4821", "482"),
        ("PS5", "PS"),
        ("Tr0ub4dor&3", "Tr0"),
        ("jo@mail.example", "jo@"),
        ("06 12 34 56 78", "06 1"),
        ("+44 161 496 0000", "+44"),
        ("hunter_two", "hun"),
        ("See you at 10 tomorrow.", "See"),
        ("I am at 14 Mill Lane.", "I am"),
    ],
)
@pytest.mark.parametrize("context", ["", "Hello. "])
def test_entry_with_a_digit_or_symbol_needs_three_of_its_characters(entry, revealing_prefix, context):
    profile = build_taught_profile(entry)
    is_shown = [
        bool(get_personalization(profile, context + revealing_prefix[:length]).entries)
        for length in range(len(revealing_prefix) + 1)
    ]
    assert is_shown == [False] * len(revealing_prefix) + [True]


def test_taps_find_old_entries_messages_and_shortcuts_as_typing_does(model):
    predictor = Predictor(model)
    predictor.teach("Zelvrak Hall")
    predictor.teach("Quiet please, I am resting now.")
    predictor.teach("be right back", "brb")
    for _ in range(3):
        predictor.learn("Yellow socks today.")
    fillers = ["".join(letters) for letters in product("abcdef", repeat=3)]
    predictor.profile.teach_all(
        text for name in fillers for text in (f"{name} row", f"{name} is next to me.")
    )
    predictor.profile.import_text("".join(f"Ask for {n} and {m}.\n" * 4 for n, m in product(NOUNS, repeat=2)))
    for letters, expected in [
        ("zel", "Zelvrak Hall"),
        ("quie", "Quiet please, I am resting now."),
        ("yell", "Yellow socks today."),
        ("brb", "be right back"),
    ]:
        groups = [next(group for group in TELEPHONE_KEYS if letter in group) for letter in letters]
        for taps in (list(letters), groups):
            assert expected in predictor.predict("", taps=taps, phrases=True).words, taps


def test_ambiguous_taps_count_as_half_a_character_of_a_private_entry(model):
    predictor = Predictor(model)
    predictor.teach("zelvrak@mail.example")
    groups = [next(group for group in TELEPHONE_KEYS if letter in group) for letter in "zelvra"]
    taps_list = (["z", "e"], ["z", "e", "l"], groups[:5], groups)
    is_shown = ["zelvrak@mail.example" in predictor.predict("Try ", taps=taps).words for taps in taps_list]
    assert is_shown == [False, True, False, True]


def test_long_entries_under_one_shortcut_do_not_go_through_the_model(model):
    predictor, entries = Predictor(model), ["1" * 1000, "Flat " + "2" * 995, "Flat " + "3" * 995]
    predictor.profile.teach_all((entry, "nn") for entry in entries)
    assert set(predictor.predict("Dial nn", phrases=True).words) > set(entries)
    assert predictor.rows < 400


@pytest.mark.parametrize(
    "entry", ["", " \u200b", "x" * 1001, 7, ("tea", "my tea"), ("tea", "t-a"), ("tea", 7)]
)
def test_teach_all_stores_nothing_if_one_entry_is_invalid(entry):
    profile = Profile()
    with pytest.raises(InputError, match=r"entry|shortcut"):
        profile.teach_all(["Zelvrak", entry])
    assert profile.listing()["taught"] == []


def test_forgetting_a_shortcut_deletes_only_its_entry():
    profile = build_taught_profile(
        ("0161 496 0000", "tel"), ("0161 496 0000", "no1"), ("Thank you", "ty"), "Thank you, Jo."
    )
    assert [profile.forget(shortcut) for shortcut in ("No1", "ty", "tel")] == [True, True, False]
    assert profile.listing()["taught"] == [{"text": "Thank you, Jo.", "shortcut": None}]


@pytest.mark.parametrize(
    ("message", "text", "expected"),
    [
        ("I would like my tea now.", "I WOULD LI", "LIKE MY TEA NOW."),
        ("I would like my tea now.", "I WOULD LIKE ", "MY TEA NOW."),
        ("I would like my tea now.", "HELLO THERE. I ", "WOULD LIKE MY TEA NOW."),
        ("I would like my tea now.", "I would li", "like my tea now."),
        ("Put the TV on, please.", "PU", "PUT THE TV ON, PLEASE."),
        ("TV on now, please.", "TV", "TV on now, please."),
    ],
)
def test_message_completion_follows_caps_lock(message, text, expected):
    for profile in (build_profile(*[message] * 3), build_taught_profile(message)):
        assert get_entries(profile, text, is_message=True) == [expected]


def test_caps_lock_does_not_change_a_taught_address_or_secret():
    profile = build_taught_profile("Write to jo@mail.example now.", "The password is quince.")
    assert [get_entries(profile, text, is_message=True) for text in ("WRITE TO JO", "THE PASSWORD ")] == [
        ["jo@mail.example now."],
        ["is quince."],
    ]


@pytest.mark.parametrize(
    ("text", "expected_deleted"),
    [
        ("Yes.", ["Yes."]),
        ("I", []),
        ("I'm", []),
        ("Thank you", ["Thank you"]),
        ("yes, I would", ["Yes, I would."]),
        ("Mill Lane", []),
        ("496 0000", []),
        ("ring 496 0000 thank you", ["Ring 496 0000, thank you."]),
    ],
)
def test_forgetting_deletes_only_the_entry_with_the_same_words(text, expected_deleted):
    entries = [
        "Yes.",
        "Yes?",
        "Yes, I would.",
        "Thank you",
        "I'm off to Mill Lane.",
        "Ring 496 0000, thank you.",
    ]
    profile = build_taught_profile(*entries)
    assert profile.forget(text) == bool(expected_deleted)
    assert [entry["text"] for entry in profile.listing()["taught"]] == [
        entry for entry in entries if entry not in expected_deleted
    ]


def test_learned_message_follows_the_current_case_and_apostrophe():
    profile = build_profile(*["PLEASE TURN ME OVER", "It’s Gran’s turn."] * 3)
    assert [get_entries(profile, text, is_message=True) for text in ("Please t", "PLEASE T", "It’s G")] == [
        ["turn me over"],
        ["TURN ME OVER"],
        ["Gran’s turn."],
    ]


def test_forgetting_an_entry_of_common_words_keeps_the_messages_that_contain_it():
    profile = build_profile(*["Thank you for the tea"] * 3)
    profile.teach("Thank you")
    assert profile.forget("Thank you")
    assert not profile.listing()["taught"]
    assert list(profile.listing()["messages"]) == ["Thank you for the tea"]


@pytest.mark.parametrize(
    ("entries", "text", "expected_kept"),
    [
        ([("Please call Priya on 0123", "priya")], "Priya", ["Please call Priya on 0123"]),
        ([("Hi", ""), ("Good morning", "hi")], "Hi", ["Good morning"]),
        ([("C++", ""), ("C#", "")], "C+", ["C#", "C++"]),
    ],
)
def test_forget_keeps_entries_that_match_only_by_shortcut_or_without_symbols(entries, text, expected_kept):
    profile = build_profile()
    profile.teach_all(entries)
    profile.forget(text)
    assert sorted(entry["text"] for entry in profile.listing()["taught"]) == expected_kept
