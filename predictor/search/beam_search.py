"""Finds the top-k words by branch and bound over token paths, and proves their order.

Each word has a lower bound, which is the score accumulated so far, and an upper bound, which adds the
weighted mass of the frontier nodes that can still lead to it. The search expands frontier nodes until the
bounds separate the top k from each other and from every other word.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from predictor._kernels.tree import WeightedAutomaton, WordTree
from predictor.search.candidates import CandidateSet
from predictor.search.path_tree import CompletedHypothesis, FrontierNode, PathTree
from predictor.search.token_index import TokenPath
from predictor.text.normalization import make_sort_key, normalize_word

MIN_RELATIVE_SCORE = 3e-4  # a slot stays empty rather than hold a word below this fraction of the best score
MAX_EXPANSION_COUNT = (
    5  # nodes in a pass, when none is heavy enough alone and only their sum blocks the proof
)
# Estimated completions for each slot. Each casing of a word takes one.
COMPLETIONS_PER_SLOT = 3

# A path is evaluated speculatively if it has this fraction of the mass that would change the result. The
# first rows of a pass cost little, since it waits for the weights to be read, so they take the lower one.
# Both were tuned by counting passes and rows, and neither is critical.
MIN_SPECULATION_RATIO = 0.85
MIN_CHEAP_SPECULATION_RATIO = 0.45


@dataclass(slots=True)
class ScoredWord:
    """A candidate with the hypotheses that were found for it."""

    word: str  # normalized
    sort_key: bytes
    weight: float
    score: float  # bias + weight * the mass of `hypotheses`: a lower bound on the true score
    hypotheses: list[CompletedHypothesis] = field(default_factory=list)
    frontier_mass: float = 0  # that could still reach it; set for the words of a `SearchResult`


class SearchResult(NamedTuple):
    """The outcome of `find_top_words`."""

    words: list[ScoredWord]  # the top k, best first
    total_score: float  # estimated over every word that matches the input, found or not
    typed_word_mass: float  # the probability found for the typed prefix as a complete word
    is_exact: bool  # the bounds prove `words` and their order


def find_top_words(tree: PathTree, candidates: CandidateSet, limit: int, rows_per_pass: int) -> SearchResult:
    """Expand `tree` until the top `limit` candidates are proven, or its row budget or deadline runs out.

    `rows_per_pass` is the number of rows that cost as much as reading the weights, and sizes the batches. The
    schedule depends only on the model and the arguments: the clock can stop it, but never change it.
    """
    scored_words: dict[str, ScoredWord] = {}

    def get_scored_word(word: str) -> ScoredWord:
        if word not in scored_words:
            weight = candidates.get_weight(word)
            bias = candidates.biases.get(word, 0) if weight else 0
            scored_words[word] = ScoredWord(word, make_sort_key(word), weight, bias)
        return scored_words[word]

    def accumulate_scores(hypotheses: Iterable[CompletedHypothesis]) -> list[ScoredWord]:
        """Add `hypotheses` to their words, and return every word with a score, best first."""
        for hypothesis in hypotheses:
            scored = get_scored_word(normalize_word(hypothesis.spelling))
            scored.score += scored.weight * hypothesis.mass
            scored.hypotheses.append(hypothesis)
        nonzero = (scored for scored in scored_words.values() if scored.score)
        return sorted(nonzero, key=lambda scored: (-scored.score, scored.word))

    for word in candidates.biases:
        get_scored_word(word)
    hypotheses = tree.expand_root(candidates.has_leading_space)
    while True:
        ranked = accumulate_scores(hypotheses or [])
        is_proven, nodes_to_expand = check_bounds(tree.word_tree, ranked, limit)
        if hypotheses is None or not (nodes_to_expand and tree.remaining_rows):
            break
        best_path, *other_paths = map(tree.get_path, nodes_to_expand[:MAX_EXPANSION_COUNT])
        speculative_paths = select_speculative_paths(tree, candidates, ranked, limit, rows_per_pass)
        hypotheses = tree.expand([best_path, *(speculative_paths or other_paths)])
    if not is_proven:
        completions = tree.estimate_completions(0, COMPLETIONS_PER_SLOT * limit)
        ranked = accumulate_scores(CompletedHypothesis(spelling, mass) for spelling, mass, _ in completions)

    top_words = ranked[: compute_rank_thresholds([scored.score for scored in ranked], limit)[0]]
    for scored in top_words:
        scored.frontier_mass = tree.word_tree.get_frontier_mass(scored.sort_key)[0]
    total_score = _estimate_total_score(tree.word_tree, candidates.likelihood.exact_automaton, ranked)
    typed_words = (
        scored for scored in scored_words.values() if scored.sort_key == candidates.prefix_sort_key
    )
    typed_word_mass = sum(hypothesis.mass for scored in typed_words for hypothesis in scored.hypotheses)
    return SearchResult(top_words, total_score, typed_word_mass, is_proven and hypotheses is not None)


def compute_rank_thresholds(scores: list[float], limit: int) -> tuple[int, float, list[float]]:
    """Return (top_k_count, pruning_threshold, max_scores) for `scores`, sorted in descending order.

    The top `limit` words are final once no word's upper bound exceeds its element of `max_scores`, and no
    unseen word's exceeds `pruning_threshold`. That is the last top-k score or, while a slot is empty, the
    minimum score that fills one. The best word's maximum keeps the last one above MIN_RELATIVE_SCORE.
    """
    if not scores:
        return 0, 0, []
    min_score = MIN_RELATIVE_SCORE * scores[0]
    top_k_count = sum(score >= min_score for score in scores[:limit])
    last_score = scores[top_k_count - 1]
    threshold = last_score if top_k_count == limit else min_score
    max_scores = [last_score / MIN_RELATIVE_SCORE, *scores[: top_k_count - 1]]
    return top_k_count, threshold, max_scores + [threshold] * (len(scores) - top_k_count)


def check_bounds(
    word_tree: WordTree, ranked: list[ScoredWord], limit: int
) -> tuple[bool, list[FrontierNode]]:
    """Return whether the top `limit` of `ranked` are proven, and the frontier nodes that block the proof.

    The nodes are sorted by weighted mass, largest first. A ranked word's upper bound is
    score + weight * frontier mass. An unseen word has only the second term, which the kernels check for all
    such words at once.
    """
    _, threshold, max_scores = compute_rank_thresholds([scored.score for scored in ranked], limit)
    is_blocked, competing_nodes = word_tree.find_competing_paths(threshold, MAX_EXPANSION_COUNT)
    masses = {(node, successor): mass for mass, node, successor in competing_nodes}
    for scored, max_score in zip(ranked, max_scores, strict=True):
        excess = scored.score + scored.weight * word_tree.get_frontier_mass(scored.sort_key)[0] - max_score
        if excess > 0:
            is_blocked = True
            for mass, node, successor in word_tree.get_frontier_mass(scored.sort_key, MAX_EXPANSION_COUNT)[1]:
                masses[node, successor] = max(scored.weight * mass, masses.get((node, successor), 0))
                if (excess := excess - scored.weight * mass) <= 0:
                    break
    return not is_blocked, sorted(((mass, *edge) for edge, mass in masses.items()), reverse=True)


def select_speculative_paths(
    tree: PathTree, candidates: CandidateSet, ranked: list[ScoredWord], limit: int, rows_per_pass: int
) -> list[TokenPath]:
    """Return the paths that later steps will probably need, so that this pass can evaluate them too.

    Each word is assumed to gain the mass that its frequency predicts. The paths that would then block the
    proof of the top `limit` are returned, the most valuable first.
    """
    min_ratio, max_path_count = MIN_CHEAP_SPECULATION_RATIO, rows_per_pass + limit
    scores = {scored.word: scored.score for scored in ranked}
    current_threshold = compute_rank_thresholds(list(scores.values()), limit)[1]
    completion_steps: list[tuple[TokenPath, float]] = []
    completions = tree.estimate_completions(min_ratio * current_threshold, COMPLETIONS_PER_SLOT * limit)
    for spelling, mass, steps in completions:
        if weight := candidates.get_weight(word := normalize_word(spelling)):
            scores[word] = scores.get(word, 0) + weight * mass
            completion_steps += [(path, weight * step_mass) for path, step_mass in steps]
    words = sorted(scores, key=scores.__getitem__, reverse=True)
    top_k_count, threshold, max_scores = compute_rank_thresholds([scores[word] for word in words], limit)
    ratios: dict[TokenPath, float] = {}

    def add_path(path: TokenPath, mass: float, blocking_mass: float) -> None:
        if mass > min_ratio * blocking_mass:
            ratios[path] = max(mass / (blocking_mass or 1), ratios.get(path, 0))

    for path, mass in completion_steps:
        add_path(path, mass, threshold)
    for node in tree.word_tree.find_competing_paths(min_ratio * threshold, max_path_count)[1]:
        add_path(tree.get_path(node), node[0], threshold)
    for word, max_score in zip(words[1 : top_k_count + 1], max_scores[1:], strict=False):
        margin = (max_score - scores[word]) / candidates.get_weight(word)
        for node in tree.word_tree.get_frontier_mass(make_sort_key(word), rows_per_pass)[1]:
            add_path(tree.get_path(node), node[0], margin)
    paths = sorted(ratios, key=ratios.__getitem__, reverse=True)[:max_path_count]
    return paths[:rows_per_pass] + [
        path for path in paths[rows_per_pass:] if ratios[path] > MIN_SPECULATION_RATIO
    ]


def _estimate_total_score(
    word_tree: WordTree, automaton: WeightedAutomaton, ranked: list[ScoredWord]
) -> float:
    """Return the scores of `ranked` plus the other mass that `automaton` matches, at their mean weight."""
    masses = [(scored, sum(hypothesis.mass for hypothesis in scored.hypotheses)) for scored in ranked]
    found_mass = sum(automaton.compute_weight(scored.sort_key) * mass for scored, mass in masses)
    mean_weight = (
        min(1, sum(scored.weight * mass for scored, mass in masses) / found_mass) if found_mass else 1
    )
    remaining_mass = max(0, word_tree.get_matching_mass(automaton) - found_mass)
    return sum(scored.score for scored in ranked) + mean_weight * remaining_mass
