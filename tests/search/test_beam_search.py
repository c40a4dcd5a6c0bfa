"""The branch-and-bound search, against brute force on synthetic models."""

import pytest

from predictor._kernels.tree import WordTree
from predictor.language.lexicon import Lexicon, build_lexicon_arrays
from predictor.search.beam_search import MIN_RELATIVE_SCORE, find_top_words
from predictor.search.path_tree import PASS_COST_ROWS, SearchLimits
from predictor.spelling.error_model import build_exact_automaton
from tests.search.synthetic import FakeCandidates, SyntheticModel, build_path_tree


def list_words(result):
    return [scored.word for scored in result.words]


def select_top_words(scores, limit):
    top_words = sorted(scores, key=lambda word: (-scores[word], word))[:limit]
    return [word for word in top_words if scores[word] >= MIN_RELATIVE_SCORE * scores[top_words[0]] > 0]


def test_the_early_stop_gives_the_exhaustive_result_in_fewer_rows():
    cheaper_count = 0
    for seed in range(400):
        model, candidates = SyntheticModel(seed, depth=8), FakeCandidates.from_seed(seed)
        result, row_count = candidates.search(model)
        scores, _, exhaustive_row_count = candidates.search_exhaustively(model)
        if result.is_exact:
            assert list_words(result) == select_top_words(scores, candidates.limit), seed
            assert row_count <= exhaustive_row_count <= SearchLimits.max_rows, seed
            cheaper_count += row_count < exhaustive_row_count
    assert cheaper_count > 250


def test_brute_force_confirms_every_exact_result():
    exact_count = 0
    for seed in range(150):
        model, candidates = SyntheticModel(seed), FakeCandidates.from_seed(seed)
        result, _ = candidates.search(model)
        scores = candidates.compute_scores(model)
        assert sum(scored.score for scored in result.words) <= result.total_score * 1.00001, seed
        if result.is_exact and max(scores.values(), default=0) > 1e-8:  # brute force stops at 1e-12
            assert all(scored.score <= scores[scored.word] * 1.00001 + 1e-10 for scored in result.words), seed
            assert list_words(result) == select_top_words(scores, candidates.limit), seed
            exact_count += 1
    assert exact_count > 120


def test_a_word_is_summed_over_casings_tokenizations_and_split_characters():
    model, candidates = SyntheticModel(1), FakeCandidates(weights={"aé": 1})
    scores, spellings, _ = candidates.search_exhaustively(model)
    assert spellings["aé"] == {"aé", "Aé"}
    assert scores["aé"] == pytest.approx(candidates.compute_scores(model)["aé"], rel=1e-4)


def test_a_tokenized_word_takes_no_rows_for_non_canonical_tokenizations():
    model = SyntheticModel(1)
    scores, _, row_count = FakeCandidates(weights={"aé": 1}).search_exhaustively(model)
    tokenized = FakeCandidates(weights={"aé": 1}, is_tokenized=True)
    canonical_scores, _, canonical_row_count = tokenized.search_exhaustively(model)
    assert canonical_scores["aé"] == pytest.approx(model.compute_canonical_mass("aé", True), rel=1e-4)
    assert canonical_scores["aé"] < scores["aé"]
    assert canonical_row_count == 5 < row_count  # the root, then " a" and " A", each with "é"


def test_a_path_that_no_word_can_take_adds_no_hypothesis():
    model = SyntheticModel(1)
    tree = FakeCandidates().build_tree(model)
    tree.expand_root(has_leading_space=True)
    space_a, a, full_stop = map(model.vocabulary.index, (b" a", b"a", b"."))
    hypotheses = tree.expand([(a, a), (space_a, full_stop, a), (space_a, space_a)])
    assert [hypothesis.spelling for hypothesis in hypotheses] == ["a"]


def test_an_unproven_search_divides_a_first_token_by_frequency():
    model = SyntheticModel(1)
    words = Lexicon(dict(build_lexicon_arrays({"aé": 3, "aés": 1})))
    word_tree = WordTree(build_exact_automaton([]), [], [model.tokenize_lexicon(words).tables[True]])
    word_tree.add_matching_words(0, build_exact_automaton([]), 1, 0)
    word_tree.add_words(0, {0: 0.9})  # as a correction too, which must not count twice
    result = find_top_words(
        build_path_tree(model, word_tree, SearchLimits(max_rows=1)), FakeCandidates(), 3, 0
    )
    token_mass = sum(model.get_probabilities(())[model.vocabulary.index(piece)] for piece in (b" a", b" A"))
    assert (list_words(result), result.is_exact) == (["aé", "aés"], False)
    assert [scored.score / token_mass for scored in result.words] == pytest.approx([0.75, 0.25], rel=0.05)


def test_a_search_that_reaches_a_limit_is_not_exact():
    model = SyntheticModel(0, depth=8)
    result, _ = FakeCandidates(limit=5).search(model, SearchLimits(max_rows=3 + PASS_COST_ROWS))
    assert (result.is_exact, model.pass_sizes, len(result.words)) == (False, [1, 2], 5)
    result, _ = FakeCandidates(weights={"abababab": 1}).search(model, SearchLimits(max_path_tokens=2))
    assert (result.words, result.is_exact) == ([], False)


def test_the_mass_that_matches_taps_is_that_of_the_letters_on_their_keys():
    candidates = FakeCandidates(taps=[{"a": 1, "s": 0.5}, "bs"])
    tree = candidates.build_tree(SyntheticModel(3))
    find_top_words(tree, candidates, 5, 0)
    get_mass = tree.word_tree.get_prefix_mass
    expected = get_mass(b"ab") + get_mass(b"as") + 0.5 * (get_mass(b"sb") + get_mass(b"ss"))
    matching_mass = tree.word_tree.get_matching_mass(candidates.automaton)  # which includes "a'b"
    assert expected <= matching_mass * 1.00001 < 1.2 * expected
