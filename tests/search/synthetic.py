"""Seeded language models over a few dozen pieces, small enough to enumerate by brute force."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product
from types import SimpleNamespace

import numpy as np

from predictor._kernels.tree import WordTree
from predictor.language.lexicon import Lexicon
from predictor.search import token_index
from predictor.search.beam_search import find_top_words
from predictor.search.deadline import Deadline, LatencyEstimator
from predictor.search.distribution_cache import NextTokenDistribution
from predictor.search.path_tree import PathTree, SearchLimits
from predictor.spelling.error_model import PhoneticRules, build_error_automaton, build_exact_automaton
from predictor.spelling.key_events import build_key_events, build_layout, find_neighbors, parse_taps
from predictor.text.normalization import WORD_PATTERN, make_sort_key, normalize_word

LETTERS = "abs"
BOUNDARY_PIECES = [b"", b".", b",", b"7", b"\n"]
EDGE_CASE_PIECES = [
    b" ",
    b"'",
    b"'s",
    "’".encode(),
    "é".encode(),
    b"\xc3",
    b" \xc3",
    b"\xa9",
    b"\xa9s",
    b"s.",
]
LAYOUT = build_layout((("abs", 0),))
TAPS = ["ab", "bs", "sé", {"a": 0.2, "s": 0.8}, (1.1, 0.5), (2, 0.8)]
PHONETIC_RULES = "0.4 ab ^s > b\n0.3 sas a$ > s aa\n0.2 b > -\n0.1 - > a"


class SyntheticModel:
    """A random model with the interface of `DistributionCache`. Words have at most `depth` tokens."""

    def __init__(self, seed, depth=3):
        self.seed, self.depth = seed, depth
        rng = np.random.default_rng(seed)
        texts = ["".join(letters) for n in (1, 2, 3) for letters in product(LETTERS, repeat=n)]
        parts = [*LETTERS, *rng.choice(texts[3:], 5, replace=False)]
        starts = [" " + text for text in [*parts, *rng.choice(texts, 6), "A", "Ab", "S"]]
        self.vocabulary = BOUNDARY_PIECES + EDGE_CASE_PIECES
        self.vocabulary += [text.encode() for text in dict.fromkeys(parts + starts)]
        self.boundary_mask = np.array([p in BOUNDARY_PIECES or p.startswith(b" ") for p in self.vocabulary])
        self.pieces = token_index.PieceTable(dict(token_index.build_piece_arrays(self.vocabulary)))
        self.pass_sizes = []  # in rows
        self._probabilities = {}

    def get_probabilities(self, path):
        """Return the next-token probabilities after `path`, rounded to the search's 16-bit encoding."""
        if path not in self._probabilities:
            rng = np.random.default_rng([self.seed, len(path), *path])
            weights = np.exp(rng.normal(0, 2, len(self.vocabulary)))
            weights[~self.boundary_mask] *= 1e-12 if len(path) >= self.depth else 0.3
            bits = (weights / weights.sum()).astype(np.float32).view(np.int32)
            self._probabilities[path] = (bits >> 13 << 13).view(np.float32)
        return self._probabilities[path]

    def get_distribution(self, path):
        probabilities = self.get_probabilities(path)
        encoded = (np.maximum(probabilities.view(np.int32) - (64 << 23), 0) >> 13).astype(np.uint16)
        return NextTokenDistribution(
            encoded[self.pieces.order], float(probabilities[self.boundary_mask].sum())
        )

    def evaluate(self, paths, deadline):
        if not deadline.limit_rows(len(paths)):
            return None
        self.pass_sizes.append(len(paths))
        return {path: self.get_distribution(path) for path in paths}

    def enumerate_texts(self, has_leading_space):
        """Return the probability of each text up to its first boundary, summed over every tokenization."""
        masses = defaultdict(float)

        def visit(path, data, mass):
            probabilities = self.get_probabilities(path).astype(float)
            if path:
                masses[data.decode(errors="replace")] += mass * probabilities[self.boundary_mask].sum()
            for token, piece in enumerate(self.vocabulary if len(path) < self.depth else []):
                if (
                    piece.startswith(b" ")
                    if has_leading_space and not path
                    else not self.boundary_mask[token]
                ):
                    visit((*path, token), data + piece.removeprefix(b" "), mass * probabilities[token])

        visit((), b"", 1.0)
        return masses

    def compute_canonical_mass(self, spelling, has_leading_space):
        """Return the probability of the canonical tokenizations of `spelling`, then a boundary."""
        space = " " * has_leading_space
        casings = {spelling, spelling.lower(), spelling.capitalize()}
        texts = [(space + text.replace("'", apostrophe)) for text in casings for apostrophe in "'’"]
        paths = {tuple(GreedyTokenizer(self.vocabulary).encode_continuation(text)) for text in texts}
        total = 0
        for path in paths | {(token,) for token in range(len(self.vocabulary))}:
            text = b"".join(self.vocabulary[token] for token in path).decode(errors="replace")
            if normalize_word(text) == normalize_word(space + spelling):
                factors = [self.get_probabilities(path[:i])[token] for i, token in enumerate(path)]
                boundary = self.get_probabilities(path)[self.boundary_mask].sum(dtype=float)
                total += np.prod(factors, dtype=float) * boundary
        return total

    def tokenize_lexicon(self, lexicon, weights=None):
        arrays = token_index.build_tokenization_arrays(GreedyTokenizer(self.vocabulary), self.pieces, lexicon)
        return token_index.TokenizedLexicon(lexicon, dict(arrays), weights)


class GreedyTokenizer:
    """Tokenizes by longest match."""

    def __init__(self, vocabulary):
        self.vocabulary = vocabulary

    def get_pieces(self):
        return self.vocabulary

    def encode_continuation(self, text):
        rest, tokens = text.encode(), []
        while piece := max((piece for piece in self.vocabulary if rest.startswith(piece)), key=len):
            tokens.append(self.vocabulary.index(piece))
            rest = rest.removeprefix(piece)
        return tokens


@dataclass
class FakeCandidates:
    """A `CandidateSet` with arbitrary weights and biases."""

    prefix: str = ""
    has_leading_space: bool = True
    weights: dict | None = None  # by normalized word; None gives every word 1
    biases: dict = field(default_factory=dict)
    taps: list = field(default_factory=list)
    corrections: bool = False
    limit: int = 3
    is_tokenized: bool = False  # the words of weight 1 count only under their canonical tokenizations
    rows_per_pass: int = 0

    def __post_init__(self):
        events = build_key_events(self.prefix, parse_taps(self.taps), LAYOUT)
        self.prefix_sort_key, self.automaton = make_sort_key(self.prefix), build_exact_automaton(events)
        self.likelihood = SimpleNamespace(exact_automaton=self.automaton)
        if self.corrections:
            self.automaton = build_error_automaton(
                events, find_neighbors(LAYOUT), PhoneticRules(PHONETIC_RULES)
            )

    @classmethod
    def from_seed(cls, seed):
        rng = np.random.default_rng([seed, 1])
        texts = ["".join(letters) for n in (1, 2, 3, 4) for letters in product(LETTERS + "é", repeat=n)]
        texts = [text for text in texts if rng.random() < 2 / len(text) ** 1.5]
        texts += [text + "'s" for text in texts[:9]]
        weights = {text: rng.choice([1, 1, 1, 0.2, 0]) for text in texts} if rng.random() < 0.8 else None
        return cls(
            "".join(rng.choice(list(LETTERS + "e"), rng.integers(3))),
            has_leading_space=rng.random() < 0.8,
            weights=weights,
            biases={str(text): rng.random() / 50 for text in rng.choice(texts, rng.integers(3))},
            taps=[TAPS[tap] for tap in rng.integers(len(TAPS), size=rng.choice([0, 0, 1, 2]))],
            corrections=weights is not None and rng.random() < 0.6,
            limit=int(rng.integers(1, 6)),
            is_tokenized=weights is not None and rng.random() < 0.5,
            rows_per_pass=int(rng.integers(3)),
        )

    def get_weight(self, word):
        source_weight = 1 if self.weights is None else self.weights.get(word, 0)
        return self.automaton.compute_weight(make_sort_key(word)) * source_weight

    def build_tree(self, model, limits=None):
        tries, partial_characters, tables = None, None, []
        if self.weights is not None:
            by_weight = {0.2: [], 1: []}
            for word, weight in self.weights.items():
                by_weight[weight or 1].append(word)  # a blocked word stays in its lexicon
            tries = [(Lexicon.from_words(words).trie, weight) for weight, words in by_weight.items()]
            partial_characters = token_index.list_partial_characters(frozenset("é"))
            if self.is_tokenized:
                tables = [
                    model.tokenize_lexicon(Lexicon.from_words(by_weight[1])).tables[self.has_leading_space]
                ]
                del tries[1]
        word_tree = WordTree(self.automaton, tries, tables)
        if tables:
            word_tree.add_matching_words(0, self.automaton, 1, 0)
        return build_path_tree(model, word_tree, limits, partial_characters)

    def search(self, model, limits=None):
        """Return the `SearchResult`, and the number of rows that it took."""
        initial_rows = sum(model.pass_sizes)
        result = find_top_words(self.build_tree(model, limits), self, self.limit, self.rows_per_pass)
        return result, sum(model.pass_sizes) - initial_rows

    def search_exhaustively(self, model):
        """Expand every path that can lead to a candidate, with no early stop, within the row budget.

        Return the score and the set of spellings of each word, and the number of rows.
        """
        initial_rows, tree = sum(model.pass_sizes), self.build_tree(model)
        hypotheses = tree.expand_root(self.has_leading_space)
        while tree.remaining_rows and (nodes := tree.word_tree.find_competing_paths(0, 8)[1]):
            hypotheses += tree.expand(list(map(tree.get_path, nodes)))
        scores, spellings = self._get_initial_scores(), defaultdict(set)
        for spelling, mass in hypotheses:
            if weight := self.get_weight(word := normalize_word(spelling)):
                scores[word] += weight * mass
                spellings[word].add(spelling)
        return scores, spellings, sum(model.pass_sizes) - initial_rows

    def compute_scores(self, model):
        """Return every word's score by brute force, without the search's tree."""
        scores = self._get_initial_scores()
        tokenized = (
            {word for word, weight in self.weights.items() if weight == 1} if self.is_tokenized else ()
        )
        for text, mass in model.enumerate_texts(self.has_leading_space).items():
            word = normalize_word(text)
            if WORD_PATTERN.fullmatch(text) and self.get_weight(word) and word not in tokenized:
                scores[word] += self.get_weight(word) * mass
        for word in tokenized:
            scores[word] += self.get_weight(word) * model.compute_canonical_mass(word, self.has_leading_space)
        return scores

    def _get_initial_scores(self):
        return defaultdict(float, {word: bias for word, bias in self.biases.items() if self.get_weight(word)})


def build_path_tree(model, word_tree, limits=None, partial_characters=None):
    return PathTree(
        model, Deadline(LatencyEstimator()), limits or SearchLimits(), word_tree, partial_characters
    )
