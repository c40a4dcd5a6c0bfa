import json
import random
import threading
import time
from collections import Counter

import pytest

from predictor import InputError, LearnResult, Predictor, Profile
from predictor.language.language import load_language
from predictor.profile import profile as profile_module
from predictor.profile.learning import MAX_SAMPLED_SENTENCE_COUNT
from predictor.profile.user_lexicon import MAX_PRIMER_SENTENCE_COUNT
from predictor.text.normalization import WORD_PATTERN, normalize_word
from predictor.text.parser import Message
from tests.profile.helpers import build_profile, get_entries, get_personalization, get_suggestion

OBJECT_NOUNS = ["lamp", "book", "coat", "radio", "brush", "towel", "phone", "plate", "scarf", "clock"]
LOCATION_NOUNS = ["kitchen", "garden", "bedroom", "hall", "car", "shed", "porch"]
SENTENCES = [f"Put the {item} in the {location}." for item in OBJECT_NOUNS for location in LOCATION_NOUNS]


@pytest.mark.parametrize("seed", range(3))
def test_single_message_does_not_change_suggestions_for_short_prefixes(model, seed):
    rng = random.Random(seed)
    vocabulary = [
        *OBJECT_NOUNS,
        *LOCATION_NOUNS,
        "my",
        "is",
        "hits",
        "Zelvrak",
        "Oszkuro's",
        "Jo-Jo",
        "florpish",
        "NOT",
        "Will",
    ]
    words = rng.choices(vocabulary, k=4) * 2  # the document frequency is still 1
    message = " ".join(words) + "."
    texts = [
        " ".join([*words[:index], word[:length]]) for index, word in enumerate(words[:5]) for length in (0, 1)
    ]
    predictor = Predictor(model)

    def predict_all():
        return [predictor.predict(text, phrases=True, deadline_ms=None).words for text in texts]

    expected = predict_all()
    predictor.learn(message)
    assert predict_all() == expected


def test_singleton_needs_a_two_letter_prefix_until_its_second_message():
    profile = build_profile("Zelvrak grows rhubarb, rhubarb, rhubarb.")
    assert [get_personalization(profile, f"Zelvrak grows {prefix}").biases for prefix in ("", "r")] == [
        {},
        {},
    ]
    unigram_bias, bias_after_bigram = (
        get_personalization(profile, f"{context} rh").biases["rhubarb"]
        for context in ("Some", "Zelvrak grows")
    )
    assert unigram_bias == bias_after_bigram
    assert [get_suggestion(profile, "Zelvrak", letter_count) for letter_count in (1, 2)] == [None, "Zelvrak"]
    profile.learn("Now Zelvrak grows rhubarb.")
    assert (
        get_personalization(profile, "He grows ").biases["rhubarb"]
        > get_personalization(profile, "He eats ").biases["rhubarb"]
        > 0
    )
    assert get_suggestion(profile, "Zelvrak", 0) == "Zelvrak"


@pytest.mark.parametrize(
    "name", ["Anika", "Dafydd", "Ewan", "Noor", "Mei", "Tendai", "Sian", "DeShawn", "O'Dowd"]
)
def test_name_and_possessive_are_suggested_even_if_similar_to_a_word(name):
    profile = build_profile(f"Say hello to {name}")
    dictionary = load_language().dictionary
    assert all(
        normalize_word(form) in dictionary or get_suggestion(profile, form) == form
        for form in (name, name + "'s")
    )


@pytest.mark.parametrize("name", ["Anika", "Dafydd", "Tendai", "Farida"])
def test_name_seen_only_at_sentence_start_is_suggested(name):
    assert get_suggestion(build_profile(f"{name} rang."), name) == name


def test_learning_a_possessive_adds_its_name():
    assert get_suggestion(build_profile("We have Oszkuro's van."), "Oszkuro") == "Oszkuro"


@pytest.mark.parametrize(
    ("text", "expected"), [("Use Zelvrak’", ["Zelvrak’s"]), ("So Don'", []), ("Use zelvrak'", []), ("O'", [])]
)
def test_possessive_is_suggested_after_a_name_and_apostrophe(text, expected):
    assert get_entries(Profile(), text) == expected


@pytest.mark.parametrize(
    ("message", "typo"),
    [
        ("We need mroe milk", "mroe"),
        ("Wehre is it?", "Wehre"),
        ("See you Tuseday", "Tuseday"),
        ("It wasnt me", "wasnt"),
        ("It WASNT me", "WASNT"),
    ],
)
def test_repeated_typo_is_rejected_until_it_is_taught(message, typo):
    profile = build_profile(*[message] * 5)
    assert not get_suggestion(profile, typo)
    assert normalize_word(typo) not in get_personalization(profile, message[: message.index(typo)]).biases
    assert (get_personalization(profile, "").primer_sentences, get_entries(profile, "", is_message=True)) == (
        (),
        [],
    )
    assert "misspelling" in profile.listing()["withheld"][typo]
    profile.teach(typo)
    assert (get_suggestion(profile, typo), profile.listing()["withheld"]) == (typo, {})


def test_run_on_words_are_not_classified_as_a_name():
    assert not get_suggestion(build_profile("Goodgrief, no"), "Goodgrief")


def test_lowercase_oov_word_needs_two_messages():
    profile = build_profile("a glimfrazzle, glimfrazzle day")
    assert not get_suggestion(profile, "glimfrazzle")
    assert "once" in profile.listing()["withheld"]["glimfrazzle"]
    profile.learn("so glimfrazzle")
    assert get_suggestion(profile, "glimfrazzle") == "glimfrazzle"


@pytest.mark.parametrize("seed", range(4))
def test_typo_of_a_name_is_rejected_in_any_learning_order(seed):
    messages = ["Ask Zelvrak.", "Zelvrak knows.", "Ask Zelvark.", "It is Zelvrak's."]
    random.Random(seed).shuffle(messages)
    profile = Profile()
    for message in messages:
        profile.learn(message)
        get_personalization(profile, "")
    assert (get_suggestion(profile, "Zelvrak"), get_suggestion(profile, "Zelvark")) == ("Zelvrak", None)
    profile.forget("Zelvrak")
    assert (get_suggestion(profile, "Zelvrak's"), get_suggestion(profile, "Zelvark")) == (None, "Zelvark")


@pytest.mark.parametrize(
    ("messages", "word", "expected"),
    [
        (["We walked Pepper.", "I love Pepper."], "pepper", "Pepper"),
        (["Clean my TED hose.", "The TED hose is on."], "ted", "TED"),
        (["Pepper is hot.", "Pepper helps."], "pepper", None),
        (["I WANT MORE PEPPER", "PASS THE PEPPER"], "pepper", None),
        (["That is NOT mine."], "not", None),
        (["We love Pepper."] * 2 + ["Add some pepper."] * 2, "pepper", None),
    ],
)
def test_preferred_case_needs_case_informative_occurrences(messages, word, expected):
    assert get_personalization(build_profile(*messages), "").get_preferred_case(word) == expected


def test_context_chooses_between_a_name_and_its_lowercase_homograph(model):
    predictor = Predictor(model)
    for message in ("Go and fetch Mark now.", "Please fetch Mark.", "That was NEVER true.", "We NEVER do."):
        predictor.learn(message)
    assert "Mark" in predictor.predict("Can you fetch ma", deadline_ms=None).words
    assert "mark" in predictor.predict("The cup left a ma", deadline_ms=None).words
    assert "never" in predictor.predict("I have ne", deadline_ms=None).words


def test_hyphenated_name_is_suggested_as_one_entry():
    profile = build_profile("Ring Jan-Willem.")
    assert [get_entries(profile, f"Tell {prefix}") for prefix in ("J", "ja", "Jan-")] == [
        [],
        ["Jan-Willem"],
        [],
    ]
    profile.learn("Is Jan-Willem in?")
    assert [get_entries(profile, f"Tell {prefix}") for prefix in ("J", "Jan-", "Jan ")] == [
        ["Jan-Willem"],
        ["Willem"],
        [],
    ]


def test_message_is_stored_and_suggested_from_its_third_occurrence():
    profile = build_profile("Turn me over, please.", "turn me over please")
    assert "turn me" not in json.dumps(profile.export()).lower()
    assert get_entries(profile, "Turn m", is_message=True) == []
    profile.learn("Turn me over, please.")
    assert profile.listing()["messages"] == {"Turn me over, please.": 3}
    for text, expected in [
        ("", "Turn me over, please."),
        ("Hi. turn m", "me over, please."),
        ("Turn me over ", "please."),
    ]:
        assert get_entries(profile, text, is_message=True) == [expected]
    assert get_entries(profile, "Do not turn m", is_message=True) == []


def test_stored_message_is_suggested_only_with_phrases(model):
    predictor, message = Predictor(model), "My left hearing aid keeps whistling when I chew."
    for _ in range(3):
        predictor.learn(message)
    assert message in predictor.phrases("M", deadline_ms=None).words
    assert message in predictor.predict("M", phrases=True, deadline_ms=None).words
    assert all(map(WORD_PATTERN.fullmatch, predictor.predict("M", deadline_ms=None).words))


def test_stored_message_is_subject_to_the_filter_and_blocklist():
    profile = build_profile(*["This soup is shit today.", "This chair is wobbly."] * 3)
    assert get_entries(profile, "This ", is_message=True) == ["chair is wobbly."]
    assert get_entries(profile, "This soup is shi", is_message=True) == ["shit today."]
    profile.block("chair")
    assert get_entries(profile, "This ", is_message=True) == []


def test_primer_sentence_needs_each_bigram_in_another_message():
    profile = build_profile("We like warm toast.", "They like warm toast.", "They like warm toast.")
    assert profile.listing()["sentences"] == []
    profile.learn("We like warm toast a lot.")
    profile.learn("Yes. We like warm toast.")
    assert get_personalization(profile, "").primer_sentences == ("We like warm toast.",)


def test_sentence_sample_is_bounded_and_independent_of_order():
    profile, reversed_profile = Profile(), Profile()
    profile.import_text("\n".join(SENTENCES))
    reversed_profile.import_text("\n".join(reversed(SENTENCES)))
    assert (len(get_personalization(profile, "").primer_sentences), len(profile.listing()["sentences"])) == (
        MAX_PRIMER_SENTENCE_COUNT,
        MAX_SAMPLED_SENTENCE_COUNT,
    )
    assert profile.listing() == reversed_profile.listing()


def test_keywords_are_repeated_allowed_words_and_are_stable():
    profile = build_profile("Put the ukulele away.", *["Fetch the shit Zelvrak left, teh lot."] * 2)
    assert get_personalization(profile, "").keywords == ()
    profile.import_text("\n".join(SENTENCES))
    keywords = get_personalization(profile, "").keywords
    assert {"Zelvrak", *OBJECT_NOUNS} <= set(keywords) and {"ukulele", "shit", "teh"}.isdisjoint(keywords)
    profile.learn(SENTENCES[0].replace("kitchen", "attic"))
    assert get_personalization(profile, "").keywords == keywords


def test_user_words_match_typos_and_taps(model):
    predictor = Predictor(model)
    predictor.learn("We met Zelvrak.")
    predictor.teach("Pen y Fan")
    assert "Zelvrak" in predictor.predict("Go with Zelbra", deadline_ms=None).words
    assert (
        "Zelvrak" in predictor.predict("Go with ", taps=["xyz", "def", "jkl", "tuv"], deadline_ms=None).words
    )
    assert "Pen y Fan" in predictor.predict("Go to ", taps=["pqrs", "def", "mno"], deadline_ms=None).words


def test_primer_excludes_short_long_filtered_and_blocked_sentences():
    profile = build_profile(*["Too short.", "This is a shit day.", "very " * 21, "This one will do."] * 3)
    assert get_personalization(profile, "").primer_sentences == ("This one will do.",)
    profile.block("one")
    assert get_personalization(profile, "").primer_sentences == ()
    profile.unlist("one")
    assert get_personalization(profile, "").primer_sentences == ("This one will do.",)


def test_blocklist_covers_inflections_that_are_not_allowlisted():
    profile = Profile()
    profile.block("Hate")
    profile.allow("hated")
    words = ["hate", "hates", "hating", "hate's", "hated", "hat"]
    assert [word for word in words if get_personalization(profile, "").is_allowed(word, 5)] == [
        "hated",
        "hat",
    ]


def test_allow_adds_a_user_word_and_removes_it_from_the_blocklist():
    profile = Profile()
    profile.block("zelvrak")
    profile.allow("Zelvrak")
    assert (profile.blocked, profile.allowed, get_suggestion(profile, "Zelvrak", 0)) == (
        set(),
        {"zelvrak"},
        "Zelvrak",
    )


def test_filter_depends_on_its_level_and_the_previous_words():
    profile = build_profile("It is shit")
    assert [
        get_personalization(profile, text).is_allowed("myself", 0) for text in ("I will hang ", "Hang. ")
    ] == [False, True]
    for level, expected in [("child", []), ("standard", ["shit"]), ("off", ["shit", "retard"])]:
        profile.set(filter=level)
        assert [
            word for word in ("shit", "retard") if get_personalization(profile, "").is_allowed(word, 3)
        ] == expected
        assert ("shit" in profile.listing()["withheld"]) == (level == "child")


def test_with_learning_off_only_teaching_stores_anything_even_after_a_clear():
    profile = Profile()
    profile.set(learning=False)
    profile.clear()
    profile.learn("Ask Zelvrak.")
    profile.import_text("Ask Zelvrak.")
    profile.teach("Oszkuro")
    listing = profile.listing()
    assert (listing["words"], listing["taught"]) == ({}, [{"text": "Oszkuro", "shortcut": None}])
    assert listing["settings"] == {"filter": "standard", "learning": False}


@pytest.mark.parametrize("setting", [{"filter": "strict"}, {"learning": "off"}, {"filter": ["off"]}])
def test_invalid_setting_is_rejected(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Profile().set(**setting)


def test_oov_words_depend_on_the_lexicon_of_the_request():
    profile = build_profile("More tea", "More tea for Zelvrak")
    custom_language = load_language().customize(lexicon=["zelvrak", "more"])
    assert (get_suggestion(profile, "tea"), get_suggestion(profile, "tea", language=custom_language)) == (
        None,
        "tea",
    )
    assert (
        get_suggestion(profile, "Zelvrak"),
        get_suggestion(profile, "Zelvrak", language=custom_language),
    ) == ("Zelvrak", None)


@pytest.mark.parametrize("seed", range(4))
def test_incremental_cache_update_equals_a_full_reload(seed):
    rng, profile, copy = random.Random(seed), Profile(), Profile()
    vocabulary = [
        "Zelvrak",
        "Zelvark",
        "zelvrak",
        "Pepper",
        "pepper",
        "teh",
        "glimfrazzle",
        "we",
        "saw",
        "Oszkuro's",
    ]
    for _ in range(12):
        profile.learn(" ".join(rng.choices(vocabulary, k=4)))
        copy.clear()
        copy.restore(profile.export())
        assert copy.listing() == profile.listing()
        for text in ("", "we ze", "saw p"):
            actual, expected = get_personalization(profile, text), get_personalization(copy, text)
            assert (actual.biases, actual.primer_sentences) == (expected.biases, expected.primer_sentences)


def test_reimport_counts_only_added_text_and_ignores_formatting():
    profile = Profile()
    profile.import_text("It's tea time.\nMore tea\nMore tea\n")
    profile.import_text("\ufeffIT’S TEA TIME. \r\n\r\nMore tea\r\nmore  tea")
    assert (profile.listing()["words"]["tea"], profile.listing()["messages"]) == (3, {})
    profile.import_text("First tea\nIt's tea time.\nMore tea\nMore tea\nMore tea\n")
    assert (profile.listing()["words"]["tea"], profile.listing()["messages"]) == (5, {"More tea": 3})


def test_reimport_does_not_relearn_a_forgotten_word():
    profile = Profile()
    profile.import_text("We saw Zelvrak at the park.")
    assert (profile.forget("ZELVRAK"), profile.forget("Zelvrak")) == (True, False)
    profile.import_text("We saw Zelvrak at the park.\nIt rained.")
    assert "zelvrak" not in json.dumps(profile.export()).lower()


def test_message_digest_does_not_restore_a_forgotten_word():
    profile = build_profile(*["We saw Zelvrak today."] * 2)
    profile.forget("Zelvrak")
    profile.learn("We saw Zelvrak today.")
    assert profile.listing()["messages"] == {}


def test_forgetting_a_message_deletes_its_bigrams():
    profile = build_profile(*["The porter frightens me."] * 3)
    assert profile.forget("the porter frightens me")
    assert (profile.listing()["messages"], profile.listing()["sentences"], profile.export()["pairs"]) == (
        {},
        [],
        [],
    )


def test_forgetting_a_sentence_deletes_the_bigrams_of_messages_that_contain_it():
    profile = build_profile(*["The porter frightens me. Stay here."] * 3)
    assert profile.forget("The porter frightens me.")
    assert (profile.listing()["messages"], profile.export()["pairs"]) == ({}, [])


@pytest.mark.parametrize("spelling", ["gilipollez", "Gilipollez", "Arschloch", "PUTAIN"])
def test_learned_oov_word_must_pass_the_filter_of_every_language_in_any_case(spelling):
    profile, word = build_profile(*[f"Ask about the {spelling}"] * 2), spelling.lower()
    assert [get_personalization(profile, "").is_allowed(word, count) for count in (0, 3)] == [False, True]
    profile.set(filter="child")
    assert not get_personalization(profile, "").is_allowed(word, 3)


def test_no_sequence_of_imports_raises_a_count_above_its_maximum_in_one_document():
    names = ["Zelvrak", "Oszkuro", "Ilvarra", "Quenby", "Tavish", "Brindlo"]
    templates = [
        "I think {} took it.",
        "Give {} 20 pounds. No. 5 is fine",
        "{}",
        "See {}, St. Ann.",
        "Ask {} " + "again " * 50,
        "Dr. {} lives at 4 Mill Lane",
    ]
    messages = dict(zip(names, templates, strict=True))
    for seed in range(25):
        rng, profile, expected = random.Random(seed), Profile(), Counter()
        for _ in range(6):
            document = rng.choices(names, k=rng.randrange(1, 9))
            change_case = rng.choice([str, str, str.upper, str.lower])
            lines = [Message(change_case(messages[name].format(name))) for name in document]
            profile.import_messages(lines, language=rng.choice(["en", "de"]))
            expected |= Counter(document)
            counts = dict(profile.export()["words"])
            assert {name: counts.get(name.lower(), 0) for name in names} == {n: expected[n] for n in names}, (
                seed
            )


def test_a_message_that_was_learned_live_is_not_counted_again_by_an_import():
    profile = build_profile("I think Zelvrak took it.")
    profile.import_text("Good morning\nI think Zelvrak took it.\n")
    assert profile.listing()["words"]["Zelvrak"] == 1


def test_learn_reports_its_outcome_and_counts_a_repeated_id_once(tmp_path):
    assert Profile(tmp_path).learn("Ask Zelvrak", message_id="a") == LearnResult(True, None)
    profile = Profile(tmp_path)
    assert profile.learn("Ask Zelvrak", message_id="a") == LearnResult(False, "duplicate")
    assert profile.listing()["words"]["Zelvrak"] == 1
    assert profile.learn("Ask Zelvrak", message_id="b").learned
    assert [profile.learn(text).reason for text in ("42", "jo@mail.example", "My PIN?")] == [
        "no_words",
        "no_words",
        "secret",
    ]
    assert [profile.learn("It is Oszkuro", message_id="c").reason for _ in range(2)] == [
        "secret",
        "duplicate",
    ]
    profile.set(learning=False)
    assert profile.learn("More tea") == LearnResult(False, "learning_off")


@pytest.mark.parametrize(
    "arguments", [{"message_id": 7}, {"message_id": ""}, {"message_id": "x" * 257}, {"history": "x"}]
)
def test_invalid_learn_argument_is_named(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        Profile().learn("More tea", **arguments)


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_import_is_not_stored_if_learning_is_turned_off_while_it_is_read(tmp_path, is_on_disk):
    profile = Profile(tmp_path if is_on_disk else None)

    def read_messages():
        yield Message("Ask Zelvrak")
        (Profile(tmp_path) if is_on_disk else profile).set(learning=False)
        yield Message("Ask Oszkuro")

    profile.import_messages(read_messages())
    assert profile.listing()["words"] == {}


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_import_is_rolled_back_if_learning_is_turned_off_while_it_is_written(
    tmp_path, monkeypatch, is_on_disk
):
    profile = build_profile("Tea", directory=tmp_path if is_on_disk else None)
    other_profile = Profile(tmp_path) if is_on_disk else profile
    thread = threading.Thread(target=other_profile.set, kwargs={"learning": False})
    learn_messages = profile_module.learn_messages

    def learn_and_wait_for_request(*arguments):
        learn_messages(*arguments)
        thread.start()
        while not profile._database.is_cancellation_requested():
            assert thread.is_alive()
            time.sleep(0.01)

    monkeypatch.setattr(profile_module, "learn_messages", learn_and_wait_for_request)
    profile.import_text("Ask Zelvrak")
    thread.join()
    assert (profile.listing()["words"], profile.learning) == ({"tea": 1}, False)


@pytest.mark.parametrize(
    ("message", "text", "expected_words"),
    [
        ("Ring Zelvrak on 0161 496 0000 today", "Ring Zelvrak on 0161 496 0000 today", []),
        ("Ring Zelvrak on 0161 496 0000 today", "ring zelvrak on", ["today"]),
        ("I saw Zelvrak Oszkuro today", "Zelvrak Oszkuro", ["i", "saw", "today"]),
        ("I saw Zelvrak today", "Zelvrak.", ["i", "saw", "today"]),
        ("I saw Zelvrak today", '"zelvrak!"', ["i", "saw", "today"]),
    ],
)
@pytest.mark.parametrize("count", [1, 3])
def test_forget_matches_numbers_full_names_and_punctuation(message, text, expected_words, count):
    profile = build_profile(*[message] * count)
    assert (profile.forget(text), profile.forget(text)) == (True, False)
    profile.import_text(message)
    is_stored_message_deleted = count == 3 and text == "Zelvrak Oszkuro"
    assert sorted(map(str.lower, profile.listing()["words"])) == (
        [] if is_stored_message_deleted else expected_words
    )
    assert "zelvrak" not in json.dumps(profile.export()).lower()


def test_forgetting_a_message_keeps_the_words_of_other_messages():
    profile = build_profile("Zelvrak took the money.", "Zelvrak brings the tea.", "Zelvrak brings the cake.")
    assert profile.forget("Zelvrak took the money.")
    assert dict(profile.export()["words"]) == {"zelvrak": 2, "brings": 2, "the": 2, "tea": 1, "cake": 1}


def test_forgetting_a_full_name_deletes_a_first_name_that_was_also_used_alone():
    profile = build_profile("Ask Zelvrak Baker", "Ask Zelvrak", "Ask the baker")
    assert profile.forget("Zelvrak Baker")
    assert set(profile.listing()["words"]) == {"ask", "the", "baker"}


@pytest.mark.parametrize("word", ["", "two words", "abc1", "x" * 49, None])
def test_block_allow_and_unlist_require_a_single_word(word):
    profile = Profile()
    for method in (profile.block, profile.allow, profile.unlist):
        with pytest.raises(InputError, match="one word"):
            method(word)


@pytest.mark.parametrize("emoji", ["🙂", "❤\ufe0f", "👩\u200d🦽", "👍🏽"])
def test_word_adjacent_to_an_emoji_is_learned(emoji):
    profile = build_profile(f"Hello Zelvrak{emoji}", f"Hello {emoji}Oszkuro")
    assert get_suggestion(profile, "Zelvrak") and get_suggestion(profile, "Oszkuro")


def test_foreign_text_adds_bigram_biases_but_no_primer_or_unigram_biases():
    profile = build_profile(*["rydw eisiau llyfrgell ychwanegol."] * 3)
    assert (
        get_personalization(profile, "").primer_sentences,
        get_personalization(profile, "I want ").biases,
    ) == ((), {})
    assert get_personalization(profile, "Rydw eisiau ").biases.keys() == {"llyfrgell"}


def test_forgetting_a_greeting_keeps_a_name_that_other_messages_contain():
    profile = build_profile("Hi Zelvrak", *["Zelvrak is nice"] * 3, "Tell Zelvrak hello")
    assert profile.forget("Hi Zelvrak")
    assert "Zelvrak" in profile.listing()["words"]
    assert "Zelvrak is nice" in profile.listing()["messages"]


@pytest.mark.parametrize(
    ("messages", "text"),
    [
        (["I saw Oszkuro Zelvrak's cat"], "Oszkuro Zelvrak"),
        (["I saw Oszkuro", "Ask Zelvrak"], "Oszkuro Zelvrak"),
        (["I saw Will Zelvrak", "Ask Zelvrak"], "Will Zelvrak"),
        (["I live at 12 Mill Lane with Zelvrak"], "I LIVE AT 12 MILL LANE WITH ZELVRAK"),
    ],
)
def test_forget_finds_a_name_in_another_form(messages, text):
    profile = build_profile(*messages)
    assert profile.forget(text)
    assert "zelvrak" not in json.dumps(profile.export()).lower()
