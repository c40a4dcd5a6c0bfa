"""End-to-end tests of `Predictor` on the real model."""

import gc
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from predictor import InputError, Predictor
from predictor.text.normalization import normalize_word

LONG_HISTORY = [
    {"speaker": "partner", "text": f"The number {n} bus has been late all week."} for n in range(12)
]


@pytest.mark.parametrize(
    ("text", "expected_word", "expected_prefix"),
    [
        ("We borrowed it from the libr", "library", "libr"),
        ("Maybe theyre", "they're", "theyre"),
        ("I just couldn'", "couldn't", "couldn'"),
        ("She doesn’", "doesn’t", "doesn’"),
        ("It’s late and I didn", "didn’t", "didn"),
        ("THANK YOU VERY MU", "MUCH", "MU"),
        ("The party is on satur", "Saturday", "satur"),
        ("We flew to lond", "London", "lond"),
        ("Yes, and then i", "I", "i"),
        ("That hurts. pleas", "Please", "pleas"),
        ("He is my brother-in-la", "law", "la"),
        ("Happy \t  birth", "birthday", "birth"),
        ('He shouted "sto', "stop", "sto"),
        ("Ask Mrs. Brown wheth", "whether", "wheth"),
        ("Do not be so nai\u0308v", "naïve", "nai\u0308v"),
        ("Nice 👍 see you tomo", "tomorrow", "tomo"),
        ("Quillfern is our cat. I fed Qui", "Quillfern", "Qui"),
    ],
)
def test_top_suggestion_has_expected_spelling_case_and_prefix(predict, text, expected_word, expected_prefix):
    result = predict(text)
    top_word = result.words[0].lower() if '"' in text else result.words[0]  # either case may open a quotation
    assert (top_word, result.prefix) == (expected_word, expected_prefix)
    assert len({normalize_word(word) for word in result.words}) == len(result.words)
    assert 0 < sum(suggestion.probability for suggestion in result.suggestions) <= 1.000001


@pytest.mark.parametrize(
    ("text", "included", "omitted"),
    [
        ("She can", {"can't"}, {"cant", "can"}),
        ("I know we", {"we're", "were"}, {"we"}),
        ("I like my next-door neighb", {"neighbour", "neighbor"}, set()),
        ("He added a jalap", {"jalapeño"}, set()),
        ("Put on a dv", {"DVD"}, set()),
        ("There is a rash on my peni", {"penis"}, set()),
        ("I want to report a rap", {"rape"}, set()),
        ("Oh fu", set(), {"fuck"}),
        ("Oh fuc", {"fuck"}, set()),
        ("Oh duck", set(), {"fuck"}),
        ("He is a faggo", set(), {"faggot"}),
        ("Meet me at the cafe\u0301", set(), {"café"}),
    ],
)
def test_suggestions_include_and_omit_expected_words(predict, text, included, omitted):
    words = set(predict(text).words)
    assert included <= words
    assert not omitted & words


@pytest.mark.parametrize("text", ["Mail jo@sunn", "Go to https://ww", "It costs 45", "x" * 60])
def test_addresses_numbers_and_overlong_words_get_no_suggestions(predict, text):
    assert predict(text).words == []


def test_space_before_is_set_directly_after_punctuation(predict):
    without_space, with_space = predict("I had a nap."), predict("I had a nap. ")
    assert (without_space.space_before, with_space.space_before) == (True, False)
    assert without_space.words == with_space.words
    assert all(word[0].isupper() for word in without_space.words)


def test_context_includes_earlier_sentences_and_lines(predict):
    assert "violin" in predict("I dropped my violin.\r\n\r\nCan anyone mend my ").words
    assert "violin" not in predict("Can anyone mend my ").words


@pytest.mark.parametrize("typed", ["windpw", "wndow", "wiindow", "winxdow", "widnow", "qindoe"])
def test_typos_are_corrected(predict, typed):
    best = predict(f"Please close the {typed}").suggestions[0]
    assert (best.text, best.corrected) == ("window", True)
    assert "window" not in predict(f"Please close the {typed}", corrections=False).words


def test_single_letter_is_not_corrected(predict):
    assert all(word.lower().startswith("q") for word in predict("Please close the q").words)


def test_limit_and_exclude_select_slice_of_ranking(predict):
    words = predict("I could eat a ", limit=32).words
    assert len(words) == 32
    assert predict("I could eat a ", limit=3, exclude=[words[0].upper()]).words == words[1:4]


@pytest.mark.parametrize(
    "options",
    [{"text": b"secret"}, {"limit": 0}, {"limit": 33}, {"exclude": "secret"}, {"deadline_ms": float("nan")}],
)
def test_invalid_argument_error_names_parameter_without_quoting_input(predict, options):
    with pytest.raises(InputError, match=next(iter(options))) as error:
        predict(**{"text": "secret"} | options)
    assert "secret" not in str(error.value)


def test_prediction_is_independent_of_earlier_requests(model):
    rng, warm_predictor, cold_predictor = random.Random(0), Predictor(model), Predictor(model)
    # The text is long enough that the edits slide the context window.
    text = "The kettle is on and the biscuits are in the tin, so come in. " * 10
    for _ in range(90):
        result = warm_predictor.predict(text, deadline_ms=None)
        cold_predictor.reset()
        assert result == cold_predictor.predict(text, deadline_ms=None)
        for _ in range(rng.choice([0, 0, 6])):
            warm_predictor.idle()
        completed = result.insert(text, "".join(result.words[:1]))
        edits = [completed, completed, text + rng.choice("aeistw"), text + ". ", text[: -rng.randrange(1, 6)]]
        text = rng.choice(edits * 4 + ["Hi " + text[-30:]])


def test_cached_distributions_avoid_passes_until_reset(predictor):
    top_word = predictor.predict("Shall we go to the ").words[0]
    predictor.predict(f"Shall we go to the {top_word} ")
    initial_passes = predictor.passes
    predictor.predict("Shall we go to the ", 4)
    assert not predictor.idle()
    assert predictor.passes == initial_passes
    predictor.reset()
    assert not predictor.idle()
    predictor.predict("Shall we go to the ")
    assert predictor.passes > initial_passes


def test_idle_completes_prefill_that_deadline_interrupted(predictor):
    assert predictor.predict("", history=LONG_HISTORY, deadline_ms=0).timed_out
    initial_passes, idle_count = predictor.passes, 0
    while predictor.idle():
        idle_count += 1
        assert predictor.passes - initial_passes == idle_count
    initial_passes = predictor.passes
    predictor.letters("", history=LONG_HISTORY)
    assert (predictor.passes, idle_count > 1) == (initial_passes, True)


def test_idle_pass_can_be_canceled_at_any_layer_and_retried(model):
    rng, predictor = random.Random(0), Predictor(model)
    predictor.predict("So w", history=LONG_HISTORY, deadline_ms=0)
    for _ in range(3):
        stop_results = iter([False] * rng.randrange(model.shape.layers) + [True])
        initial_passes = predictor.passes
        assert predictor.idle(stop=stop_results.__next__)
        assert (predictor.passes, list(stop_results)) == (initial_passes, [])
        predictor.idle(stop=lambda: False)
    options = {"history": LONG_HISTORY, "deadline_ms": None}
    assert predictor.predict("So w", **options) == Predictor(model).predict("So w", **options)


def test_reentrant_model_call_during_idle_pass_is_rejected(model):
    predictor, other_predictor = Predictor(model), Predictor(model)
    text = "We could go to the "
    predictor.predict(text, deadline_ms=0)

    def call_model():
        other_predictor.predict("A longer text, which would need larger buffers for its ", deadline_ms=None)

    with pytest.raises(RuntimeError, match="inside one of its own passes"):
        predictor.idle(stop=call_model)
    assert predictor.predict(text, deadline_ms=None) == other_predictor.predict(text, deadline_ms=None)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.text(st.characters() | st.sampled_from("ab '’.-\n\0\ud800é\u0301ßİ<|"), max_size=24))
def test_arbitrary_unicode_text_returns_valid_results(shared_predictor, predict, text):
    result = predict(text)
    assert text.endswith(result.prefix)
    assert sum(shared_predictor.letters(text, deadline_ms=None).values()) == pytest.approx(1)
    assert len(shared_predictor.rank(text, [text, "a"], deadline_ms=None)) == 2


@pytest.mark.parametrize("unit", ["so it goes. ", "語", "🙂", "<|endoftext|>"])
def test_megabyte_of_text_evaluates_only_the_context_window(predictor, unit):
    initial_rows = predictor.rows
    assert predictor.predict(unit * (2**20 // len(unit)) + " th", deadline_ms=None).words
    assert predictor.rows - initial_rows < 700


def test_concurrent_predictions_equal_sequential_predictions(model, predict):
    texts = [f"I need a {letter}" for letter in "abcdefgh"]
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(predict, texts))
    reference_predictor = Predictor(model)  # the shared one would return its cached results
    assert results == [reference_predictor.predict(text, deadline_ms=None) for text in texts]


def test_predictor_stays_consistent_after_keyboard_interrupt(predictor, predict):
    initial_passes = predictor.passes

    def raise_after_first_pass():
        if predictor.passes > initial_passes:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        predictor.predict("Is that my new ", stop=raise_after_first_pass)
    assert predictor.predict("Is that my new ") == predict("Is that my new ")


def test_letters_predicts_next_letter_or_word_boundary(shared_predictor):
    assert shared_predictor.letters("Is it raini", deadline_ms=None)["n"] > 0.9
    assert shared_predictor.letters("Is it raining", deadline_ms=None)[" "] > 0.9
    assert shared_predictor.letters("It doesn", deadline_ms=None)["'"] > 0.8


def test_phrases_have_two_to_four_words(shared_predictor):
    result = shared_predictor.phrases("I would li", limit=3, deadline_ms=None)
    assert (result.prefix, len(set(result.words))) == ("li", 3)
    assert result.words[0].startswith("like to")
    assert all(2 <= len(phrase.split()) <= 4 for phrase in result.words)


def test_rank_scores_every_candidate_unfiltered(shared_predictor):
    candidates = ["gravel", "", "zzqx 42", "WATER"]
    ranked = shared_predictor.rank("I am thirsty. Pour me some ", candidates, deadline_ms=None)
    assert [suggestion.text for suggestion in ranked] == ["WATER", "gravel", "zzqx 42", ""]
    assert sum(suggestion.probability for suggestion in ranked) == pytest.approx(1)


def test_custom_primer_from_string_or_file(model, tmp_path):
    primer = "Ahoy there!\nAhoy, captain.\nAhoy, it's land.\n"
    path = tmp_path / "primer.txt"
    path.write_bytes(("\ufeff" + primer.replace("\n", "\r\n\r\n").replace("'", "’")).encode())
    result = Predictor(model, primer=primer).predict("", deadline_ms=None)
    assert result.words[0] == "Ahoy"
    assert Predictor(model, primer=path).predict("", deadline_ms=None) == result
    with pytest.raises(InputError, match="primer is longer"):
        Predictor(model, primer="word " * 600)


def test_lexicon_can_be_replaced_or_disabled(model, tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes("\ufeffmerci\r\n\r\nbeaucoup\r\nхорошо\r\n".encode())
    predictor = Predictor(model, lexicon=path)
    assert predictor.predict("Merci b", deadline_ms=None).words == ["beaucoup"]
    assert predictor.predict("Всё хор", deadline_ms=None).words == ["хорошо"]
    assert "beaucoup" in Predictor(model, lexicon=None).predict("Merci beau", deadline_ms=None).words


def test_learn_takes_effect_immediately_and_forget_reverts_it(predictor):
    before = predictor.predict("Where is Zu")
    predictor.learn("I went swimming with Zubrana")
    assert "Zubrana" in predictor.predict("Where is zu").words
    predictor.forget("zubrana")
    assert predictor.predict("Where is Zu") == before


def test_bigrams_are_learned(predictor):
    assert "marmalade" not in predictor.predict("Pass the bitter ").words
    for _ in range(3):
        predictor.learn("Bitter marmalade")
    assert "marmalade" in predictor.predict("Pass the bitter ").words


def test_blocklist_and_allowlist_change_suggestions(predictor):
    predictor.block("Library")
    predictor.allow("shit")
    assert "library" not in predictor.predict("We borrowed it from the libr").words
    assert "library's" not in predictor.predict("It is the library'").words
    assert "shit" in predictor.predict("Oh sh").words


def test_suggestions_contain_no_word_fragments(predict):
    for text in ("I th", "We are goi", "It is un", "do"):
        words = predict(text, limit=12).words
        assert all(regex.fullmatch(r"\p{L}+('\p{L}+)?", word) for word in words)
        assert not {"th", "goi", "un", "dont", "ing"} & {word.lower() for word in words}


def test_long_context_stays_cached_after_unrelated_request(predictor):
    text = "We painted the fence and then we had lunch. " * 12
    for letter in "abcdefghijklmnopqrstuvw":
        predictor.predict(text + letter)
    predictor.predict("Hello, how are y")
    initial_rows = predictor.rows
    predictor.predict(text + "y")
    assert predictor.rows - initial_rows < 80


def test_keys_accepts_mapping_or_sequence(predict):
    keys = {"n": (0, 0), "p": (1, 0)}
    result = predict("Close the wipdow", keys=keys)
    assert result == predict("Close the wipdow", keys=[(key, *point) for key, point in keys.items()])
    assert result.words[0] == "window"


@pytest.mark.parametrize(
    ("adjacent_key", "intended"), [("a", "bag"), ("e", "beg"), ("o", "bog"), ("u", "bug")]
)
def test_proximity_typo_uses_custom_key_positions(model, adjacent_key, intended):
    predictor = Predictor(model, lexicon=["bag", "beg", "bog", "bug"])
    keys = {letter: (9 * i, 0) for i, letter in enumerate("aeou")}

    def compute_posterior_ratio(z_position):
        """Return p / (1 - p) for the probability p of `intended`, with the "z" key at `z_position`."""
        result = predictor.predict("It is a bzg", keys=keys | {"z": z_position}, deadline_ms=None)
        probability = {item.text: item.probability for item in result.suggestions}[intended]
        return probability / (1 - probability)

    assert compute_posterior_ratio((keys[adjacent_key][0], 1)) > 5 * compute_posterior_ratio((4, 9))


def test_allowed_word_is_suggested_with_custom_lexicon(model):
    predictor = Predictor(model, lexicon=["pasta", "salad"])
    predictor.allow("pizza")
    assert predictor.predict("I fancy piz", deadline_ms=None).words == ["pizza"]


@pytest.mark.parametrize("word", ["fleißig", "καλός"])
def test_learned_word_preserves_letters_that_case_folding_changes(predictor, word):
    predictor.learn(f"He is {word} today")
    predictor.learn(f"She was {word} too")
    assert word in predictor.predict(f"You are {word[:4]}").words


@pytest.mark.parametrize("text", ["Hello,", "I am tired.", "Is it?", "Room 12"])
def test_space_is_most_probable_after_punctuation_or_number(shared_predictor, text):
    assert shared_predictor.letters(text, deadline_ms=None)[" "] > 0.9


def test_letters_uses_learned_words(predictor):
    for _ in range(5):
        predictor.learn("Zubrana")
    assert next(iter(predictor.letters("Tell Zubran"))) == "a"
    assert next(iter(predictor.letters("Tell Zubrana"))) == " "


def test_reset_removes_typed_words_from_memory(predictor):
    def count_matching_strings():
        """Return how many live strings contain the typed name, which no literal in this file spells."""
        match_count, visited_ids, stack = 0, set(), gc.get_objects()
        while stack:
            if isinstance(item := stack.pop(), str | bytes):
                match_count += re.search("(?i)quor[v]", ascii(item)[:9999]) is not None
            elif id(item) not in visited_ids:
                visited_ids.add(id(item))
                stack += gc.get_referents(item)
        return match_count

    for method in (predictor.predict, predictor.letters, predictor.phrases):
        method("Tell {0}ane about {0}".format("vrouQ"[::-1]))
    assert count_matching_strings()
    predictor.reset()
    assert not count_matching_strings()


def test_primer_rejects_file_path_given_as_string(model, tmp_path):
    (tmp_path / "primer.txt").write_text("Ahoy there!")
    with pytest.raises(InputError, match="Path"):
        Predictor(model, primer=str(tmp_path / "primer.txt"))


def test_profile_change_during_search_applies_only_to_next_request(model, predictor):
    text = "Could you open the "
    expected = Predictor(model).predict(text, deadline_ms=None)

    assert "door" in expected.words
    assert predictor.predict(text, deadline_ms=None, stop=lambda: predictor.block("door")) == expected
    assert "door" not in predictor.predict(text, deadline_ms=None).words


def test_a_custom_lexicon_is_closed(model):
    words = ["more", "milk", "mum", "rest", "read", "yes", "no"]
    predictor = Predictor(model, lexicon=words)
    predictor.teach("Marzipan")
    for text in ("I play M", "Go on R", "The Mu", "An xray", "I like "):
        suggested = {word.lower() for word in predictor.predict(text, 32).words}
        assert suggested <= {*words, "marzipan", "marzipan's", *text.lower().split()}, text
    assert "Marzipan" in predictor.predict("I play Ma").words
