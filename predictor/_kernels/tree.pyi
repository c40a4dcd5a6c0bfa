"""Type stubs for the search kernels, which kernels/search/ implements and documents."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

START_STATE: int
WORD_END_STATE: int
PREFIX_STATE: int
EPSILON: int
ANY_LETTER: int
REPEATED_LETTER: int
FREQUENCY_BITS: int
FREQUENCY_STEPS_PER_OCTAVE: int

def decode_probability(packed: int | np.uint16) -> float: ...

class Trie:
    def __init__(self, buffer: bytes | NDArray[np.uint8]) -> None: ...
    def __len__(self) -> int: ...
    def find_range(self, prefix: bytes) -> tuple[int, int]: ...

class WeightedAutomaton:
    min_weight: float
    def __init__(self, arcs: list[tuple[int, int, int, float]], min_state_weights: list[float]) -> None: ...
    def compute_weight(self, key: bytes) -> float: ...
    def find_top_k(
        self, words: Trie, cumulative_frequencies: NDArray[np.float64], count: int, min_score: float = 0
    ) -> list[tuple[float, int]]: ...

class Tree:
    def __init__(
        self, automaton: WeightedAutomaton, lexicons: Sequence[tuple[Trie, float]] | None
    ) -> None: ...
    def add_node(
        self,
        parent: int,
        piece: int,
        key: bytes,
        pieces: Trie,
        columns: Sequence[int],
        usable_flags: bytes,
        probabilities: NDArray[np.uint16],
        continuation_probability: float,
        is_at_max_depth: bool,
    ) -> float: ...
    def get_path_mass(self, node: int, piece: int) -> float: ...
    def get_frontier_mass(self, key: bytes, count: int = 0) -> tuple[float, list[tuple[float, int, int]]]: ...
    def get_prefix_mass(self, key: bytes) -> float: ...
    def get_matching_mass(self, automaton: WeightedAutomaton) -> float: ...
    def find_competing_paths(
        self, pruning_threshold: float, count: int
    ) -> tuple[bool, list[tuple[float, int, int]]]: ...

class TokenizationTable:
    def __init__(
        self,
        words: Trie,
        path_offsets: NDArray[np.int32],
        tail_offsets: NDArray[np.int32],
        steps: NDArray[np.int32],
        weights: NDArray[np.float32] | None = None,
    ) -> None: ...
    def find_words_by_first_token(
        self, column: int, key: bytes, min_frequency: float
    ) -> list[tuple[int, float]]: ...

class WordTree(Tree):
    tokenizations: tuple[TokenizationTable, ...]
    def __init__(
        self,
        automaton: WeightedAutomaton,
        lexicons: Sequence[tuple[Trie, float]] | None,
        tokenizations: Sequence[TokenizationTable] = (),
    ) -> None: ...
    def add_matching_words(
        self, table_index: int, automaton: WeightedAutomaton, weight: float, min_weight: float
    ) -> None: ...
    def add_words(self, table_index: int, weights: dict[int, float]) -> None: ...
    def exclude_word(self, key: bytes) -> None: ...
    def is_canonical_path(self, key: bytes, node: int) -> bool: ...
    def estimate_completions(
        self, min_score: float, count: int
    ) -> list[tuple[float, int, list[int], list[float]]]: ...
