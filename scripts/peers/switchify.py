"""Switchify's search on llama.cpp: a beam search with one pass per depth, and no primer or lexicon."""

import bisect
import time
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray

from peers.llama import BatchRow, LlamaContext
from predictor.evaluation.simulator import get_current_sentence
from predictor.text.normalization import WORD_PATTERN, normalize_word

BEAM_WIDTH = 8
MAX_WORD_TOKENS = 8  # with BEAM_WIDTH, this limits a query to 64 token evaluations
MAX_CONTEXT_TOKENS = 63
DEADLINE_SECONDS = 1.6
MIN_BOUNDARY_PROBABILITY = 0.5  # a beam counts as a complete word at this probability or more

WORD_PIECE_PATTERN = regex.compile(r" ?[\p{L}\p{M}'’]+")
CONTINUATION_PATTERN = regex.compile(r"[\p{L}\p{M}'’\ufffd]")  # U+FFFD is an incomplete UTF-8 sequence

type Probabilities = NDArray[np.float32]  # [vocabulary]


@dataclass(frozen=True)
class Beam:
    text: str  # normalized, with its leading space
    probability: float
    sequence_id: int
    next_token_probabilities: Probabilities


def compute_softmax(logits: NDArray[np.float32]) -> Probabilities:
    probabilities: Probabilities = np.exp(logits - logits.max())
    probabilities /= probabilities.sum()
    return probabilities


class PieceIndex:
    """An index of the tokens that can be part of a word, sorted by their normalized text."""

    def __init__(self, llama: LlamaContext) -> None:
        pieces = [llama.get_piece(token).decode(errors="replace") for token in range(llama.vocabulary_size)]
        self.boundary_mask = np.array([not CONTINUATION_PATTERN.match(piece) for piece in pieces])  # by token
        word_pieces = sorted(
            (normalize_word(piece), token)
            for token, piece in enumerate(pieces)
            if WORD_PIECE_PATTERN.fullmatch(piece)
        )
        self.texts = [text for text, _ in word_pieces]
        self.tokens = np.array([token for _, token in word_pieces])
        # Pieces with a leading space sort before "!", and all others after it.
        self._first_unspaced_index = bisect.bisect_left(self.texts, "!")

    def find_matching_pieces(self, remaining_prefix: str) -> NDArray[np.intp]:
        """Return the indexes of the pieces that start with `remaining_prefix`, or that it starts with.

        `remaining_prefix` is the typed text that a beam has not yet matched. If it is empty, every piece with
        no leading space matches.
        """
        if not remaining_prefix:
            return np.arange(self._first_unspaced_index, len(self.texts))
        shorter_prefixes = (remaining_prefix[:length] for length in range(1, len(remaining_prefix)))
        text_ranges = [(text, text + "\0") for text in shorter_prefixes]
        text_ranges.append((remaining_prefix, remaining_prefix + "\U0010ffff"))
        return np.concatenate(
            [
                np.arange(bisect.bisect_left(self.texts, low), bisect.bisect_left(self.texts, high))
                for low, high in text_ranges
            ]
        )


class SwitchifySearch:
    """Switchify's beam search. Sequence 0 holds the context, whose KV cells and logits are reused."""

    def __init__(self, llama: LlamaContext) -> None:
        self.llama = llama
        self.timed_out = False  # whether the last query reached its deadline
        self._pieces = PieceIndex(llama)
        llama.truncate_sequence(0)
        self._bos_probabilities = compute_softmax(llama.decode([BatchRow(llama.bos, 0, 0)])[0])
        self.reset()

    def reset(self) -> None:
        """Clear the cached context. The BOS token stays cached, as predictor's primer does."""
        self._context_tokens: list[int] = []
        self._context_probabilities = self._bos_probabilities

    def predict(self, before: str, prefix: str, limit: int) -> list[str]:
        """Return up to `limit` words that start with `prefix` and follow `before`, most probable first."""
        deadline = time.perf_counter() + DEADLINE_SECONDS
        sentence = " ".join(get_current_sentence(before).replace("’", "'").split()).rstrip(" \"'“‘([{")
        self._set_context(self.llama.encode(sentence)[-MAX_CONTEXT_TOKENS:])
        required_prefix = (" " if sentence else "") + normalize_word(prefix)
        beams = [Beam("", 1.0, 0, self._context_probabilities)]
        word_scores: dict[str, float] = defaultdict(float)
        last_step_seconds = 0.0
        for depth in range(MAX_WORD_TOKENS):
            start_time = time.perf_counter()
            self.timed_out = start_time + last_step_seconds > deadline
            if self.timed_out or not (beams := self._expand_beams(beams, required_prefix, depth)):
                break
            last_step_seconds = time.perf_counter() - start_time
            remaining_mass = 0.0  # an upper bound on what the beams can still add to any word's score
            for beam in beams:
                boundary_probability = float(beam.next_token_probabilities[self._pieces.boundary_mask].sum())
                remaining_mass += beam.probability * (1 - boundary_probability)
                if (
                    boundary_probability >= MIN_BOUNDARY_PROBABILITY
                    and beam.text.startswith(required_prefix)
                    and WORD_PATTERN.fullmatch(beam.text.lstrip())
                ):
                    word_scores[beam.text.lstrip()] += beam.probability * boundary_probability
            scores = [*sorted(word_scores.values(), reverse=True), 0.0]  # 0.0 is any word not yet found
            if len(word_scores) >= limit and all(
                scores[i] - scores[i + 1] > remaining_mass for i in range(limit)
            ):
                break
        for sequence_id in range(1, 2 * BEAM_WIDTH + 1):
            self.llama.truncate_sequence(sequence_id)
        return sorted(word_scores, key=word_scores.__getitem__, reverse=True)[:limit]

    def _set_context(self, tokens: list[int]) -> None:
        """Make sequence 0 hold BOS and `tokens`, decoding only what follows the prefix already cached."""
        if not tokens:
            self.reset()
        elif tokens != self._context_tokens:
            max_reused_count = min(len(self._context_tokens), len(tokens) - 1)  # the last must give logits
            reused_count = 0
            while (
                reused_count < max_reused_count and self._context_tokens[reused_count] == tokens[reused_count]
            ):
                reused_count += 1
            self.llama.truncate_sequence(0, 1 + reused_count)
            rows = [
                BatchRow(tokens[i], 1 + i, 0, i == len(tokens) - 1) for i in range(reused_count, len(tokens))
            ]
            self._context_probabilities = compute_softmax(self.llama.decode(rows)[0])
            self._context_tokens = tokens
        self.llama.truncate_sequence(0, 1 + len(tokens))

    def _expand_beams(self, beams: list[Beam], required_prefix: str, depth: int) -> list[Beam]:
        """Return the top `BEAM_WIDTH` one-token extensions of `beams` that match `required_prefix`.

        They are decoded in one pass. `depth` is the number of tokens in each of `beams`.
        """
        pieces = self._pieces
        extensions: list[tuple[float, Beam, int]] = []  # (probability, parent, piece index)
        for beam in beams:
            piece_indexes = pieces.find_matching_pieces(required_prefix[len(beam.text) :])
            probabilities = beam.next_token_probabilities[pieces.tokens[piece_indexes]]
            top_k = (
                np.argpartition(-probabilities, BEAM_WIDTH)[:BEAM_WIDTH]
                if len(probabilities) > BEAM_WIDTH
                else range(len(probabilities))
            )
            extensions += [
                (beam.probability * float(probabilities[i]), beam, piece_indexes[i]) for i in top_k
            ]
        extensions = sorted(extensions, key=lambda extension: -extension[0])[:BEAM_WIDTH]
        if not extensions:
            return []
        first_sequence_id = 1 + depth % 2 * BEAM_WIDTH  # depths alternate between two sets of sequences
        position = 1 + len(self._context_tokens) + depth
        rows = []
        for sequence_id, (_, parent, piece_index) in enumerate(extensions, first_sequence_id):
            self.llama.fork_sequence(parent.sequence_id, sequence_id)
            rows.append(BatchRow(int(pieces.tokens[piece_index]), position, sequence_id))
        return [
            Beam(
                parent.text + pieces.texts[piece_index], probability, row.sequence_id, compute_softmax(logits)
            )
            for (probability, parent, piece_index), row, logits in zip(
                extensions, rows, self.llama.decode(rows), strict=True
            )
        ]
