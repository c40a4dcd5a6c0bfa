"""The tree of token paths that one search has evaluated, and the words that they spell."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from predictor._kernels.tree import WordTree
from predictor.search.deadline import Deadline
from predictor.search.distribution_cache import DistributionCache, NextTokenDistribution
from predictor.search.token_index import (
    SPACE,
    PartialCharacters,
    SuccessorTokens,
    TokenPath,
    decode_word_part,
)
from predictor.text.normalization import WORD_PATTERN, make_sort_key, normalize_apostrophes, normalize_word

BOUNDARY_ROUNDING_ERROR = 1e-4  # the maximum error of a boundary probability, which is a float32 sum
PASS_COST_ROWS = 4  # charged to the row budget for each pass, in addition to its rows
MIN_BUDGET_SLOTS = 5  # fewer slots get the same budget, since a shorter list is hardly easier to prove
MAX_SEARCH_ROWS = 288  # within the capacity of the kernels' tree

# A path whose parent is evaluated and which is not: (weighted mass, parent's node index, successor index).
type FrontierNode = tuple[float, int, int]


@dataclass(frozen=True)
class SearchLimits:
    """Bounds on the size of one search. Cached rows count too, so that caching cannot change a result."""

    max_path_tokens: int = 12  # more than any word takes
    max_rows: int = MAX_SEARCH_ROWS

    @classmethod
    def from_slot_count(cls, slot_count: int, rows_per_slot: int) -> Self:
        return cls(max_rows=min(MAX_SEARCH_ROWS, rows_per_slot * max(MIN_BUDGET_SLOTS, slot_count)))


class PathText(NamedTuple):
    """The text that a token path spells."""

    data: bytes  # UTF-8, without the leading space
    sort_key: bytes
    word: str  # the decoded text if it is a complete word, otherwise ""
    pending: bytes  # a trailing partial character, or SPACE at a root whose word needs a leading space


class CompletedHypothesis(NamedTuple):
    """One tokenization of a word, followed by a boundary."""

    spelling: str
    mass: float  # its probability, given the prompt


class EstimatedCompletion(NamedTuple):
    """A word that a frontier node is expected to lead to."""

    spelling: str
    mass: float
    steps: list[tuple[TokenPath, float]]  # each path from the frontier node to the word, with estimated mass


class _EvaluatedNode(NamedTuple):
    node_index: int  # in the kernels' tree
    path: TokenPath
    data: bytes  # as in `PathText`
    successors: SuccessorTokens


def _decode_path_text(data: bytes) -> PathText:
    if data.isalpha():  # ASCII letters, as nearly every path is
        return PathText(data, data.lower(), data.decode(), b"")
    text, pending = decode_word_part(data) or ("", b"")
    word = normalize_apostrophes(text) if not pending and WORD_PATTERN.fullmatch(text) else ""
    return PathText(data, make_sort_key(text), word, pending)


class PathTree:
    """Expands token paths from the prompt. Nothing is pruned: a path is evaluated or stays on the frontier.

    Args:
        cache: Evaluates the paths.
        deadline: Can reject any expansion.
        limits: Bounds the depth and the total rows.
        word_tree: The kernels' side of this tree, which knows the candidates and computes upper bounds.
        partial_characters: The incomplete UTF-8 sequences that a path may end in.
        elisions: Normalized words, such as "l'", that end at their apostrophe with no boundary.
    """

    def __init__(
        self,
        cache: DistributionCache,
        deadline: Deadline,
        limits: SearchLimits,
        word_tree: WordTree,
        partial_characters: PartialCharacters = None,
        elisions: Container[str] = (),
    ) -> None:
        self.word_tree = word_tree
        self.remaining_rows = limits.max_rows
        self.root_boundary_probability = 0.0
        self._cache, self._pieces, self._deadline = cache, cache.pieces, deadline
        self._limits, self._partial_characters, self._elisions = limits, partial_characters, elisions
        self._has_leading_space = False
        self._nodes: list[_EvaluatedNode] = []
        self._nodes_by_path: dict[TokenPath, _EvaluatedNode] = {}

    def expand_root(self, has_leading_space: bool) -> list[CompletedHypothesis] | None:
        """Call `expand` on the empty path. `has_leading_space` requires a space in a word's first piece."""
        self._has_leading_space = has_leading_space
        return self.expand([()])

    def expand(self, paths: Sequence[TokenPath]) -> list[CompletedHypothesis] | None:
        """Evaluate `paths` and their ancestors in one pass, and return the hypotheses that they complete.

        Earlier paths take priority if the row budget runs out. Return None if the deadline expires.
        """
        max_length = self._limits.max_path_tokens
        prefixes = (path[:length] for path in paths for length in range(min(len(path), max_length) + 1))
        new_paths = [path for path in dict.fromkeys(prefixes) if path not in self._nodes_by_path]
        del new_paths[self.remaining_rows :]
        self.remaining_rows = max(0, self.remaining_rows - len(new_paths) - PASS_COST_ROWS)
        distributions = self._cache.evaluate(new_paths, self._deadline)
        if distributions is None:
            return None
        return [hypothesis for path in new_paths if (hypothesis := self._add_node(path, distributions[path]))]

    def get_path(self, frontier_node: FrontierNode) -> TokenPath:
        """Return the tokens from the root to `frontier_node`."""
        _, node_index, successor_index = frontier_node
        parent = self._nodes[node_index]
        return (*parent.path, self._pieces.tokens[parent.successors.columns[successor_index]])

    def estimate_completions(self, min_mass: float, count: int) -> list[EstimatedCompletion]:
        """Return up to `count` completions that are expected to add over `min_mass` to a word's score.

        A frontier node's mass is divided among the words below it by their frequencies. If no lexicon is
        tokenized, the completions are the words that frontier nodes themselves spell.
        """
        completions, word_tree = [], self.word_tree
        for mass, node_index, columns, step_masses in word_tree.estimate_completions(min_mass, count):
            parent = self._nodes[node_index]
            tokens = tuple(self._pieces.tokens[column] for column in columns)
            steps = [(parent.path + tokens[: i + 1], step_mass) for i, step_mass in enumerate(step_masses)]
            completions.append(EstimatedCompletion(self._extend_text(parent.data, columns).word, mass, steps))
        if not word_tree.tokenizations:
            for frontier_node in word_tree.find_competing_paths(min_mass, count)[1]:
                _, node_index, successor_index = frontier_node
                mass = word_tree.get_path_mass(node_index, successor_index)
                word = self._get_successor_text(self._nodes[node_index], successor_index).word
                completions.append(EstimatedCompletion(word, mass, [(self.get_path(frontier_node), mass)]))
        return [completion for completion in completions if completion.spelling]

    def get_exact_letter_mass(self, sort_key: bytes, letter: str) -> float:
        """Return the mass known to spell `sort_key` and then `letter` itself: "ß", say, and not "ss"."""
        total, extended_key = 0.0, sort_key + make_sort_key(letter)
        for node in self._nodes:
            if sort_key.startswith(node_key := _decode_path_text(node.data).sort_key):
                for successor_index in range(*node.successors.trie.find_range(extended_key[len(node_key) :])):
                    text = (
                        self._get_successor_text(node, successor_index).data.decode(errors="ignore").lower()
                    )
                    positions = (i for i, character in enumerate(text) if character == letter)
                    if any(make_sort_key(text[:position]) == sort_key for position in positions):
                        total += self.word_tree.get_path_mass(node.node_index, successor_index)
        return total

    def _add_node(self, path: TokenPath, distribution: NextTokenDistribution) -> CompletedHypothesis | None:
        """Add an evaluated `path` to the tree, and return the hypothesis that it completes, if any."""
        boundary_probability = distribution.boundary_probability
        if path:
            parent, column = self._nodes_by_path.get(path[:-1]), self._pieces.columns[path[-1]]
            if parent is None or column not in parent.successors.columns:
                return None  # a speculative path that cannot be part of a word
            edge = parent.node_index, parent.successors.columns.index(column)
            text = self._extend_text(parent.data, [column])
        else:
            self.root_boundary_probability = boundary_probability
            edge, text = (-1, -1), PathText(b"", b"", "", SPACE if self._has_leading_space else b"")
        successors = self._pieces.get_successors(text.pending, self._partial_characters)
        self._nodes_by_path[path] = node = _EvaluatedNode(len(self._nodes), path, text.data, successors)
        self._nodes.append(node)
        max_continuation = 1 if text.pending == SPACE else 1 - boundary_probability + BOUNDARY_ROUNDING_ERROR
        mass = self.word_tree.add_node(
            *edge,
            text.sort_key,
            successors.trie,
            successors.columns,
            successors.usable,
            distribution.probabilities[successors.selection].copy(),  # a view would keep the whole array
            max_continuation,
            len(path) >= self._limits.max_path_tokens,
        )
        if not (text.word and self.word_tree.is_canonical_path(text.sort_key, node.node_index)):
            return None
        is_elision = text.word.endswith("'")  # it needs no boundary
        return CompletedHypothesis(text.word, mass if is_elision else mass * boundary_probability)

    def _get_successor_text(self, node: _EvaluatedNode, successor_index: int) -> PathText:
        return self._extend_text(node.data, [node.successors.columns[successor_index]])

    def _extend_text(self, data: bytes, columns: Sequence[int]) -> PathText:
        """Return the text of `data` followed by the pieces at `columns`."""
        for column in columns:
            data += self._pieces.texts[column].removeprefix(SPACE)
        text = _decode_path_text(data)
        if text.sort_key.endswith(b"'") and not text.pending:
            spelling = normalize_apostrophes(data.decode())
            if normalize_word(spelling) in self._elisions:
                return text._replace(word=spelling)
        return text
