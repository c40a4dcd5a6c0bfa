"""Extends the top words into phrases by beam search, and divides the slots between words and phrases.

The distribution that gave a word its boundary probability also predicts the next word. So a second word
needs no forward pass, and each further word needs one for all phrases together.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from predictor._kernels.tree import decode_probability
from predictor.model.tokenizer import Tokenizer
from predictor.request import Request
from predictor.results import Prediction, Suggestion
from predictor.search.deadline import Deadline
from predictor.search.distribution_cache import DistributionCache, NextTokenDistribution
from predictor.search.query import Query
from predictor.search.token_index import SPACE, TokenizedLexicon, TokenPath
from predictor.text.normalization import append_space, normalize_word

MAX_PHRASE_WORDS = 4  # more take longer to read than they save
MIN_TOKEN_PROBABILITY = 0.01  # a less probable next token never wins a slot
MAX_NEXT_WORD_COUNT = 5  # for each phrase prefix
OPEN_ENDED_WEIGHT = 0.5  # of a phrase that cannot end a sentence, relative to one that is sure to
FILLER_WEIGHT = 1e-6  # of a phrase that may fill an empty slot, but must not displace a word
SENTENCE_END_PIECES = (b".", b"?", b"!", b"\n")  # a token that starts with one of these ends the sentence
# A word that is not suggested now will be after one more letter, so suggesting it saves about one key. Each
# further word saves its own pick, unless that pick would have been a phrase too.
KEYS_SAVED_PER_EXTRA_WORD = 0.6

_MIN_ENCODED_PROBABILITY = bisect_left(range(1 << 16), MIN_TOKEN_PROBABILITY, key=decode_probability)

type _Words = tuple[str, ...]  # normalized


@dataclass(frozen=True)
class PhraseLimits:
    """Bounds on the work that is spent on phrases."""

    min_word_probability: float  # for a word to get a second word
    min_phrase_probability: float  # for a phrase to be evaluated, and so get a further word
    beam_width: int


# The model is overconfident in its best word, so a rare phrase is less valuable than the word that it would
# displace. A third word saves little, and every key would pay for its pass.
MIXED_LIMITS = PhraseLimits(min_word_probability=0.1, min_phrase_probability=0.3, beam_width=2)
# These phrases must fill every slot, and be evaluated to find whether they can end a sentence.
PHRASES_ONLY_LIMITS = PhraseLimits(min_word_probability=0, min_phrase_probability=0.005, beam_width=6)


@dataclass(slots=True)
class Phrase:
    """A hypothesis of the phrase search."""

    text: str  # ready to insert
    probability: float
    corrected: bool
    model_texts: tuple[str, ...]  # each word as the model reads it
    min_continuation_ratio: float = 1  # of P(next word) to P(sentence end), over its word gaps; at most 1
    end_probability: float = 0  # that the sentence ends after it; 0 until it is evaluated

    @property
    def suggestion(self) -> Suggestion:
        return Suggestion(self.text, self.probability, self.corrected)

    @property
    def completeness(self) -> float:
        """A weight from 0 to 1 for how natural a pause after the phrase is.

        A phrase that continues past a likely sentence end, as "windows and" does, must reach another.
        """
        end_probability = min(1, self.end_probability)
        return end_probability + (1 - end_probability) * self.min_continuation_ratio * OPEN_ENDED_WEIGHT

    @property
    def word_count(self) -> int:
        return self.text.count(" ") + 1


@dataclass(frozen=True)
class PhraseGenerator:
    """Generates the phrases for one `query`, whose prompt `cache` must hold."""

    query: Query
    build_query: Callable[[Request], Query]  # for the cursor after a phrase prefix
    cache: DistributionCache
    tokenizer: Tokenizer
    dictionary: TokenizedLexicon

    def generate(self, words: Sequence[Suggestion], limits: PhraseLimits, deadline: Deadline) -> list[Phrase]:
        """Return the phrases that start with one of `words`, within `limits` and `deadline`."""
        prefixes = [
            Phrase(word.text, word.probability, word.corrected, (self.query.to_model_text(word.text),))
            for word in words
            if word.probability >= limits.min_word_probability
        ]
        phrases: list[Phrase] = []
        while prefixes:
            paths = list(map(self._encode_phrase, prefixes))
            if not (distributions := self.cache.evaluate(paths, deadline)):
                break
            extensions = [
                phrase
                for prefix, path in zip(prefixes, paths, strict=True)
                for phrase in self._extend_phrase(prefix, distributions[path])
            ]
            phrases += extensions
            prefixes = [
                phrase
                for phrase in sorted(extensions, key=lambda phrase: -phrase.probability)[: limits.beam_width]
                if phrase.word_count < MAX_PHRASE_WORDS
                and phrase.probability >= limits.min_phrase_probability
            ]
        return phrases

    def _extend_phrase(self, prefix: Phrase, distribution: NextTokenDistribution) -> Iterator[Phrase]:
        """Yield `prefix` plus each likely next word of `distribution`, and set its `end_probability`."""
        if prefix.word_count >= MAX_PHRASE_WORDS:
            return
        query = self.build_query(self.query.apply_pick(prefix.text))
        needs_space = append_space(prefix.text) != prefix.text  # an elision needs no space, and no boundary
        boundary_probability = distribution.boundary_probability if needs_space else 1
        scores = {query.get_spelling(word): bias for word, bias in query.personalization.biases.items()}
        for column in np.flatnonzero(distribution.probabilities >= _MIN_ENCODED_PROBABILITY).tolist():
            piece = self.cache.pieces.texts[column]
            probability = decode_probability(distribution.probabilities[column]) / boundary_probability
            if piece.startswith(SENTENCE_END_PIECES):
                prefix.end_probability += probability
            elif not needs_space:
                spelling = query.get_spelling(normalize_word(piece.decode(errors="replace")))
                scores[spelling] = scores.get(spelling, 0) + probability
            elif piece.startswith(SPACE):
                for spelling, fraction in self.dictionary.find_words_by_first_token(column, piece):
                    scores[spelling] = scores.get(spelling, 0) + probability * fraction
        last_word = normalize_word(prefix.text.rpartition(" ")[2])
        for spelling in sorted(scores, key=scores.__getitem__, reverse=True)[:MAX_NEXT_WORD_COUNT]:
            # A small model that has repeated a word once goes on repeating it.
            if normalize_word(spelling) != last_word and query.can_suggest(spelling):
                probability = min(1, scores[spelling])
                yield Phrase(
                    append_space(prefix.text) + query.apply_case(spelling),
                    prefix.probability * probability,
                    prefix.corrected,
                    (*prefix.model_texts, " " * needs_space + spelling),
                    min(
                        prefix.min_continuation_ratio, probability / max(prefix.end_probability, probability)
                    ),
                )

    def _encode_phrase(self, phrase: Phrase) -> TokenPath:
        return tuple(
            token for text in phrase.model_texts for token in self.tokenizer.encode_continuation(text)
        )


def mix_phrases(query: Query, words: Prediction, phrases: Sequence[Phrase]) -> Prediction:
    """Return `words` with its slots divided between its words, `phrases` and the user's stored messages.

    A rare phrase only fills an empty slot, and not if it continues past a likely sentence end.
    """
    weights: dict[Suggestion, float] = {}
    for phrase in phrases:
        if phrase.probability >= MIXED_LIMITS.min_word_probability:
            weights[phrase.suggestion] = 1
        elif phrase.min_continuation_ratio == 1:
            weights[phrase.suggestion] = FILLER_WEIGHT
    weights |= dict.fromkeys([*words.suggestions, *query.message_suggestions], 1)
    suggestions = select_suggestions(weights, query)
    return replace(words, suggestions=suggestions, exact=words.exact and suggestions == words.suggestions)


def select_phrases(query: Query, words: Prediction, phrases: Sequence[Phrase]) -> Prediction:
    """Return `words` with only multi-word suggestions: `phrases`, the user's stored messages and its own."""
    complete_texts = [*query.message_suggestions, *(word for word in words.suggestions if " " in word.text)]
    weights = {phrase.suggestion: phrase.completeness for phrase in phrases} | dict.fromkeys(
        complete_texts, 1
    )
    return replace(words, suggestions=select_suggestions(weights, query), exact=False)


def select_suggestions(weights: Mapping[Suggestion, float], query: Query) -> tuple[Suggestion, ...]:
    """Fill the query's slots greedily, each with the suggestion that adds most to the expected keys saved.

    `weights` multiplies each suggestion's probability. The user picks the longest correct suggestion, so one
    that extends another, or that another extends, adds only the difference.
    """
    remaining: dict[_Words, Suggestion] = {}
    scores: dict[_Words, float] = {}
    allowed_texts = query.remove_excluded([suggestion.text for suggestion in weights])
    for suggestion, weight in weights.items():
        words, score = query.split_words(suggestion.text), suggestion.probability * weight
        if score > scores.get(words, -1) and suggestion.text in allowed_texts:
            remaining[words], scores[words] = suggestion, score
    for words in scores:  # a prefix is at least as probable as any of its extensions
        for length in range(1, len(words)):
            if words[:length] in scores:
                scores[words[:length]] = max(scores[words[:length]], scores[words])
    selected: dict[_Words, Suggestion] = {}

    def count_keys_saved(words: _Words) -> float:
        return 1 + KEYS_SAVED_PER_EXTRA_WORD * (len(words) - 1) if words else 0

    def find_selected_prefix(words: _Words) -> _Words:
        """Return the longest selected suggestion that is a proper prefix of `words`, or ()."""
        return max((other for other in selected if other == words[:-1][: len(other)]), key=len, default=())

    def compute_gain(words: _Words) -> float:
        extension_score = sum(
            scores[other]
            for other in selected
            if other[: len(words)] == words and len(find_selected_prefix(other)) < len(words)
        )
        extra_keys = count_keys_saved(words) - count_keys_saved(find_selected_prefix(words))
        return (scores[words] - extension_score) * extra_keys

    while remaining and len(selected) < query.request.limit:
        best = max(remaining, key=compute_gain)
        selected[best] = remaining.pop(best)
    return tuple(selected[words] for words in sorted(selected, key=lambda words: -scores[words]))
