"""Defines which words one search may suggest, with the weight and the additive bias of each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple
from unicodedata import normalize

from predictor._kernels.tree import WordTree
from predictor.language.lexicon import Lexicon
from predictor.search.path_tree import CompletedHypothesis
from predictor.search.query import Query
from predictor.search.token_index import (
    LanguageIndex,
    PartialCharacters,
    TokenizedLexicon,
    list_partial_characters,
)
from predictor.spelling.error_model import TOP_FREQUENCY_WORD_COUNT, InputLikelihood
from predictor.text.normalization import make_sort_key, normalize_word

UNATTESTED_WORD_WEIGHT = 0.2  # for a name from the model's vocabulary or a generated compound: maybe no word
# The model underrates words that the context does not lead up to. So each of the top corrections gets this
# fraction of its relative frequency as a bias.
CORRECTION_BIAS_FACTOR = 0.7


class WordSource(NamedTuple):
    """One lexicon of candidates. A word's source weight is `max_weight` times `get_factor(word)`."""

    lexicon: Lexicon
    tokenized: TokenizedLexicon | None  # with None, the tree walks its letters and every tokenization counts
    max_weight: float = 1
    get_factor: Callable[[str], float] = lambda word: 1  # from 0 to 1, so that `max_weight` is an upper bound


class CandidateSet:
    """The words that may be suggested at one cursor, fixed before the search starts.

    A word scores weight * probability + bias. Its weight is its source weight times the likelihood of the key
    events, or 0 if it is excluded or filtered. With no lexicon, every string of letters is a candidate.

    Args:
        query: The parsed request.
        index: The tokenized words of the query's language.
        tokenize: Tokenizes a small lexicon.
        context_words: The words of the text and the conversation that the lexicon lacks.
        context_biases: (normalized word, bias) pairs from the conversation.
        compounds: The relative frequency of each generated compound, by spelling.
    """

    def __init__(
        self,
        query: Query,
        index: LanguageIndex,
        tokenize: Callable[[Lexicon], TokenizedLexicon],
        context_words: Lexicon,
        context_biases: Iterable[tuple[str, float]],
        compounds: Mapping[str, float],
    ) -> None:
        request, parsed = query.request, query.parsed
        self._query, self._language, self._personalization = query, query.language, query.personalization
        self.has_leading_space = parsed.has_leading_space
        self.prefix_sort_key = make_sort_key(parsed.prefix)
        self.likelihood = InputLikelihood(
            query.key_events,
            query.layout,
            query.language,
            corrections=request.corrections,
            compound_frequency=max(compounds.values(), default=0),
        )
        self._typed_word = None if request.taps else normalize_word(parsed.prefix)
        self._excluded = {normalize_word(word) for word in request.exclude} | {parsed.next_word}
        self._sources = self._list_sources(index, tokenize, context_words, compounds)
        self.biases: Mapping[str, float] = self._compute_biases(context_biases, compounds)
        self._weights: dict[str, float] = {}

    @property
    def partial_characters(self) -> PartialCharacters:
        """The incomplete UTF-8 sequences that can occur in the words that are not tokenized."""
        if self._language.lexicon is None:
            return None
        alphabets = (source.lexicon.alphabet for source in self._sources if not source.tokenized)
        return list_partial_characters(frozenset[str]().union(*alphabets))

    def build_word_tree(self) -> WordTree:
        """Return an empty search tree in which each word's weight is at least that of `get_weight`."""
        automaton = self.likelihood.automaton
        if self._language.lexicon is None:
            return WordTree(automaton, None)
        tries = [(source.lexicon.trie, source.max_weight) for source in self._sources if not source.tokenized]
        tokenized = [(source.tokenized, source.max_weight) for source in self._sources if source.tokenized]
        tree = WordTree(automaton, tries, [words.tables[self.has_leading_space] for words, _ in tokenized])
        for index, (words, weight) in enumerate(tokenized):
            is_dictionary = words.lexicon is self._language.dictionary  # only its top corrections are scored
            matching = self.likelihood.exact_automaton if is_dictionary else automaton
            tree.add_matching_words(index, matching, weight, automaton.min_weight)
        if tokenized:
            tree.add_words(0, self.likelihood.correction_weights)
        for word in self._query.request.exclude:
            tree.exclude_word(make_sort_key(word))
        return tree

    def get_weight(self, word: str) -> float:
        """Return the weight of the normalized `word`, which is 0 if it may not be suggested."""
        if word not in self._weights:
            self._weights[word] = self._compute_weight(word)
        return self._weights[word]

    def choose_text(self, word: str, hypotheses: Iterable[CompletedHypothesis], frontier_mass: float) -> str:
        """Return the normalized `word` ready to insert, in the casing with the most mass among `hypotheses`.

        Lower case is weighted up, and gets the `frontier_mass` that could still reach the word. The user's
        casing is weighted up equally and gets the bias, so a friend called Will does not displace "will".
        """
        lowercase_factor = self._language.scoring.lower_case
        masses = {word: frontier_mass * lowercase_factor}
        for spelling, mass in hypotheses:
            masses[spelling] = masses.get(spelling, 0) + mass * (
                lowercase_factor if spelling.islower() else 1
            )
        user_spelling = self._personalization.get_preferred_case(word)
        if user_spelling:
            masses[user_spelling] = masses.get(user_spelling, 0) * lowercase_factor
        masses[user_spelling or word] += self.biases.get(word, 0)
        return self._format_word(word, max(masses, key=masses.__getitem__))

    def _list_sources(
        self,
        index: LanguageIndex,
        tokenize: Callable[[Lexicon], TokenizedLexicon],
        context_words: Lexicon,
        compounds: Mapping[str, float],
    ) -> list[WordSource]:
        """Return the non-empty sources in order of precedence. Nothing else defines a source weight.

        The user's words may be many and change often, so they are not tokenized. With a custom lexicon, no
        source is.
        """
        language, personalization = self._language, self._personalization

        def is_user_word_allowed(word: str) -> bool:
            return not personalization.is_singleton(word) or self.likelihood.has_sufficient_evidence(word)

        def is_context_word_allowed(word: str) -> bool:
            return any(map(personalization.allows_context_word, context_words.get_spellings(word)))

        user_source = WordSource(personalization.user_words, None, 1, is_user_word_allowed)
        if language.lexicon is None:
            return [user_source]
        unattested, unattested_weight = index.names, UNATTESTED_WORD_WEIGHT
        if compounds:
            unattested = tokenize(Lexicon.from_words(compounds))
            unattested_weight *= language.scoring.compute_rarity_weight(max(compounds.values()))
        is_built_in = language.lexicon is language.dictionary
        tokenized_context = tokenize(context_words) if is_built_in and context_words else None
        sources = [
            WordSource(
                language.lexicon, index.dictionary if is_built_in else None, 1, language.get_rarity_weight
            ),
            user_source,
            WordSource(context_words, tokenized_context, 1, is_context_word_allowed),
        ]
        if is_built_in:  # a custom lexicon is closed
            sources.append(WordSource(unattested.lexicon, unattested, unattested_weight))
        return [source for source in sources if source.lexicon]

    def _compute_biases(
        self, context_biases: Iterable[tuple[str, float]], compounds: Mapping[str, float]
    ) -> dict[str, float]:
        """Return each normalized word's total bias, from its frequency, the profile and the context."""
        language, likelihood, personalization = self._language, self.likelihood, self._personalization
        biases = defaultdict[str, float](float)
        for word, score in likelihood.top_corrections.items():
            biases[word] += CORRECTION_BIAS_FACTOR * score * language.get_rarity_weight(word)
        if language.scoring.frequency and language.lexicon:
            top_words = language.dictionary.find_top_k(likelihood.exact_automaton, TOP_FREQUENCY_WORD_COUNT)
            for word, score in top_words.items():
                biases[word] += language.scoring.frequency * score * language.get_rarity_weight(word)

        user_biases: dict[str, float] = {}
        if self._query.request.taps or likelihood.automaton is not likelihood.exact_automaton:
            # The profile looks biases up by the typed prefix, so it misses words behind a tap or a typo.
            user_words = personalization.user_words.find_top_k(likelihood.automaton, TOP_FREQUENCY_WORD_COUNT)
            user_biases = {word: personalization.get_user_word_bias(word) for word in user_words}
        user_biases |= personalization.biases
        compound_biases = [
            (normalize_word(spelling), frequency * language.scoring.compute_rarity_weight(frequency))
            for spelling, frequency in compounds.items()
        ]
        for word, bias in [*user_biases.items(), *context_biases, *compound_biases]:
            biases[word] += bias * likelihood.compute_weight(word)
        return dict(biases)

    def _compute_weight(self, word: str) -> float:
        language, likelihood = self._language, self.likelihood
        if not (source_weight := self._get_source_weight(word)) or word in self._excluded:
            return 0
        input_weight = likelihood.compute_weight(word)
        is_built_in = language.lexicon is language.dictionary
        if 0 < input_weight < 1 and word not in self.biases and is_built_in and word in language.dictionary:
            input_weight = likelihood.compute_weight(word, listed_only=True)
        if not (
            input_weight and self._personalization.is_allowed(word, likelihood.count_typed_letters(word))
        ):
            return 0
        prefix = self._query.parsed.prefix
        if word == self._typed_word and self._format_word(word, word) == normalize("NFC", prefix):
            return 0  # picking it would change nothing
        return source_weight * input_weight

    def _get_source_weight(self, word: str) -> float:
        """Return the weight of `word` in the first source that contains and allows it, or 0."""
        if self._language.lexicon is None:
            return 1
        for source in self._sources:
            if word in source.lexicon and (factor := source.get_factor(word)):
                return source.max_weight * factor
        return 0

    def _format_word(self, word: str, model_spelling: str) -> str:
        """Return `word` ready to insert, given the `model_spelling` that has the most mass.

        The user's casing applies if it won, if it is all that a pick would add, or if the dictionary lacks
        the word. Otherwise the source's spelling does, to which the model may add only an initial capital.
        """
        parsed, orthography = self._query.parsed, self._language.orthography
        user_spelling = self._personalization.get_preferred_case(word)
        if user_spelling and (
            model_spelling == user_spelling
            or word == self._typed_word
            or word not in self._language.dictionary
        ):
            return orthography.apply_case(user_spelling, parsed.case_style)

        def rank_spelling(spelling: str) -> tuple[bool, bool]:
            """Prefer "Maße" or "Masse" by the typed prefix first, and by the model second."""
            lowercase = spelling.lower()
            return lowercase.startswith(parsed.prefix.lower()), lowercase == model_spelling.lower()

        spellings = next(filter(None, (source.lexicon.get_spellings(word) for source in self._sources)), None)
        if not spellings:
            return orthography.apply_case(model_spelling, parsed.case_style)
        spelling = max(spellings, key=rank_spelling)
        if spelling.islower() and word != self._typed_word and model_spelling == model_spelling.capitalize():
            spelling = spelling.capitalize()
        return orthography.apply_case(spelling, parsed.case_style)
