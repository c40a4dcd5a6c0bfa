"""The pipeline from a request to suggestions. `Searcher.predict` lists its steps."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from predictor._kernels.tree import WordTree
from predictor.engine.model import Model
from predictor.language.language import Language, load_language
from predictor.language.lexicon import Lexicon
from predictor.profile.entries import ProfileEntry
from predictor.profile.profile import Profile
from predictor.request import Request
from predictor.results import Prediction, Suggestion
from predictor.search.beam_search import MIN_RELATIVE_SCORE, SearchResult, find_top_words
from predictor.search.candidates import CandidateSet
from predictor.search.deadline import Deadline
from predictor.search.distribution_cache import DistributionCache
from predictor.search.letters import (
    add_word_biases,
    compute_letter_masses,
    normalize_masses,
    remove_hidden_mass,
)
from predictor.search.path_tree import PathTree, SearchLimits
from predictor.search.phrases import (
    MIXED_LIMITS,
    PHRASES_ONLY_LIMITS,
    Phrase,
    PhraseGenerator,
    PhraseLimits,
    mix_phrases,
    select_phrases,
)
from predictor.search.prompt import Conversation, PromptEncoder, build_conversation, build_prompt_prefix
from predictor.search.query import Query
from predictor.search.segmentation import find_segmentations, generate_compounds, is_corrected_segmentation
from predictor.search.sequence_scoring import compute_text_probabilities
from predictor.search.token_index import get_token_index
from predictor.spelling.error_model import build_exact_automaton
from predictor.text.normalization import WORD_PATTERN, normalize_word, strip_diacritics
from predictor.text.parser import MAX_WORD_LETTERS

MIN_FIRST_WORD_COUNT = 5  # that `phrases` extends, however few slots it has


class Searcher:
    """Answers the requests for one text, and owns every cache that holds typed text. It is not thread-safe.

    `language` applies to the requests that name none.
    """

    def __init__(self, model: Model, language: Language, profile: Profile) -> None:
        self._model, self._language, self._profile = model, language, profile
        self._token_index = get_token_index(model)
        self._prompt_encoder = PromptEncoder(model)
        self._prompt_encoder.validate_primer(language.primer)
        # The context does not change while a word is typed, nor the conversation while a message is.
        self._find_context_words = lru_cache(maxsize=2)(_find_out_of_vocabulary_words)
        self._tokenize_lexicon = lru_cache(maxsize=2)(self._token_index.tokenize_lexicon)
        self._build_conversation = lru_cache(maxsize=1)(build_conversation)
        self.cache = DistributionCache(model, self._token_index.pieces)
        self.prepare_language(None)

    def predict(self, request: Request, deadline: Deadline, *, phrases_only: bool = False) -> Prediction:
        """Return the best words for `request`, with phrases if it asks, or `phrases_only`."""
        limit = max(request.limit, MIN_FIRST_WORD_COUNT) if phrases_only else request.limit
        query = self._build_query(request)
        self._set_prompt(query)

        if query.parsed.is_non_word:
            prediction, first_words = _complete_non_word(query, limit), list[Suggestion]()
        else:
            candidates = self._build_candidates(query)
            tree = self._build_path_tree(query, candidates, limit, deadline)
            result = find_top_words(tree, candidates, limit, self._model.rows_per_pass)
            segmentations = self._score_segmentations(query, candidates, deadline)
            prediction, first_words = _rank_suggestions(query, candidates, result, segmentations, limit)

        if phrases_only:
            phrases = self._generate_phrases(query, first_words, PHRASES_ONLY_LIMITS, deadline)
            prediction = select_phrases(query, prediction, phrases)
        elif request.phrases:
            phrases = self._generate_phrases(query, first_words, MIXED_LIMITS, deadline)
            prediction = mix_phrases(query, prediction, phrases)
        return replace(prediction, exact=False, timed_out=True) if deadline.is_expired else prediction

    def predict_letters(self, request: Request, deadline: Deadline) -> dict[str, float]:
        """Return the probability of each next character for `request`, in descending order."""
        query = self._build_query(request)
        self._set_prompt(query)
        parsed, personalization = query.parsed, query.personalization
        tree = PathTree(self.cache, deadline, SearchLimits(), WordTree(build_exact_automaton([]), None))
        # Directly after punctuation or a number, the space before the next word has yet to be typed.
        is_before_space = not parsed.prefix and (parsed.space_before or parsed.is_non_word)
        masses, _ = compute_letter_masses(
            tree,
            parsed.prefix,
            parsed.has_leading_space and not is_before_space,
            query.language.alphabet,
            allow_empty_word=is_before_space,
        )
        if not is_before_space:
            letter_count = len(strip_diacritics(parsed.prefix))
            biases = personalization.biases
            allowed = {
                word: biases[word] for word in biases if personalization.is_allowed(word, letter_count)
            }
            remove_hidden_mass(masses, query)
            add_word_biases(masses, parsed.prefix, allowed)
        return normalize_masses(masses)

    def rank(self, request: Request, deadline: Deadline) -> list[Suggestion]:
        """Return `request.candidates`, best first, with probabilities that are normalized over them."""
        query = self._build_query(request)
        self._set_prompt(query)
        masses = self._compute_probabilities(query, request.candidates, deadline)
        total = sum(masses) or 1
        pairs = zip(request.candidates, masses, strict=True)
        return _sort_suggestions(Suggestion(text, mass / total) for text, mass in pairs)

    def prefill(self, request: Request, deadline: Deadline) -> None:
        """Evaluate as much of the prompt of `request` as `deadline` allows."""
        self._set_prompt(self._build_query(request))
        self.cache.evaluate([()], deadline)

    def prepare_language(self, code: str | None) -> Language:
        """Return the language `code`, or the default, with its indexes loaded. First use takes seconds."""
        language = self._language if not code or code == self._language.code else load_language(code)
        self._token_index.get_language_index(language)
        return language

    def reset(self) -> None:
        """Discard all typed text from the caches, keeping only the KV cells of the prompt prefix."""
        query = self._build_query(Request())
        self._prompt_encoder.clear()
        for cached_function in (self._find_context_words, self._tokenize_lexicon, self._build_conversation):
            cached_function.cache_clear()
        self.cache.reset(self._prompt_encoder.encode(_get_prompt_prefix(query), "")[0])

    def _build_query(self, request: Request) -> Query:
        return Query.from_request(request, self.prepare_language(request.language), self._profile)

    def _get_conversation(self, query: Query) -> Conversation:
        request = query.request
        return self._build_conversation(
            query.language, request.topic, request.history, request.unabridged_history
        )

    def _set_prompt(self, query: Query) -> None:
        """Tokenize the prompt of `query`, and make it the context of the cache's paths."""
        conversation = self._get_conversation(query)
        segments = [*_get_prompt_prefix(query), *conversation.segments]
        text = conversation.format_text(query.parsed.context)
        self.cache.set_context(*self._prompt_encoder.encode(segments, text))

    def _build_candidates(self, query: Query) -> CandidateSet:
        conversation, parsed = self._get_conversation(query), query.parsed
        return CandidateSet(
            query,
            self._token_index.get_language_index(query.language),
            self._tokenize_lexicon,
            self._find_context_words(query.language, conversation.words + parsed.context_words),
            conversation.list_biases(not (parsed.context or parsed.prefix or query.request.taps)),
            generate_compounds(query),
        )

    def _build_path_tree(
        self, query: Query, candidates: CandidateSet, limit: int, deadline: Deadline
    ) -> PathTree:
        return PathTree(
            self.cache,
            deadline,
            SearchLimits.from_slot_count(limit, query.language.scoring.rows),
            candidates.build_word_tree(),
            candidates.partial_characters,
            query.language.orthography.elisions,
        )

    def _score_segmentations(
        self, query: Query, candidates: CandidateSet, deadline: Deadline
    ) -> dict[str, float]:
        """Return the score of each word segmentation, by its text, with the better of spaces and hyphens."""
        if not (weights := find_segmentations(query, candidates.likelihood)):
            return {}
        masses = zip(weights, self._compute_probabilities(query, list(weights), deadline), strict=True)
        ascending = sorted((weights[text] * mass, text) for text, mass in masses if mass)
        best = {query.split_words(text): (query.apply_case(text), score) for score, text in ascending}
        return dict(best.values())

    def _compute_probabilities(self, query: Query, texts: Sequence[str], deadline: Deadline) -> list[float]:
        tokenizer, has_leading_space = self._model.tokenizer, query.parsed.has_leading_space
        return compute_text_probabilities(self.cache, tokenizer, texts, has_leading_space, deadline)

    def _generate_phrases(
        self, query: Query, first_words: list[Suggestion], limits: PhraseLimits, deadline: Deadline
    ) -> list[Phrase]:
        dictionary = self._token_index.get_language_index(query.language).dictionary
        generator = PhraseGenerator(query, self._build_query, self.cache, self._model.tokenizer, dictionary)
        return generator.generate(first_words, limits, deadline)


def _get_prompt_prefix(query: Query) -> list[str]:
    personalization = query.personalization
    return build_prompt_prefix(query.language, personalization.primer_sentences, personalization.keywords)


def _find_out_of_vocabulary_words(language: Language, words: tuple[str, ...]) -> Lexicon:
    """Return the `words` that the lexicon of `language` lacks. With no lexicon there are none."""
    lexicon = language.lexicon
    return Lexicon.from_words(
        word for word in set(words) if lexicon is not None and normalize_word(word) not in lexicon
    )


def _complete_non_word(query: Query, limit: int) -> Prediction:
    """Return the taught entries, such as a telephone number, that complete a number or an address."""
    parsed = query.parsed
    entries = query.entries if query.request.text.endswith(parsed.chunk) else ()
    suggestions = _merge_entries((), entries, limit)
    prefix, suffix = (parsed.chunk, parsed.suffix) if suggestions else (parsed.prefix, "")
    return Prediction(suggestions, prefix, parsed.space_before, exact=True, timed_out=False, suffix=suffix)


def _rank_suggestions(
    query: Query, candidates: CandidateSet, result: SearchResult, segmentations: dict[str, float], limit: int
) -> tuple[Prediction, list[Suggestion]]:
    """Merge the words of `result`, the `segmentations` and the profile's entries into `limit` slots.

    Also return the words that may start a phrase: the suggestions, and the typed prefix if it is a word.
    """
    parsed, likelihood = query.parsed, candidates.likelihood
    total = result.total_score + sum(segmentations.values())
    unranked = [
        Suggestion(text, score / total, is_corrected_segmentation(likelihood, text))
        for text, score in segmentations.items()
    ]
    for scored in result.words:
        text = candidates.choose_text(scored.word, scored.hypotheses, scored.frontier_mass)
        unranked.append(Suggestion(text, scored.score / total, likelihood.is_correction(scored.word)))
    ranked = _sort_suggestions(unranked)[:limit]
    suggestions = tuple(
        item for item in ranked if item.probability >= MIN_RELATIVE_SCORE * ranked[0].probability
    )
    if entries := [entry for entry in query.entries if not entry.is_message]:
        suggestions = _merge_entries(suggestions, entries, limit)

    # An entry can be far longer than a path may be, so only one that is a single word starts a phrase.
    entry_texts = {entry.text for entry in entries if not _is_single_word(entry.text)}
    first_words = [suggestion for suggestion in suggestions if suggestion.text not in entry_texts]
    letter_count = len(strip_diacritics(parsed.prefix))
    if result.typed_word_mass and not query.request.taps and query.can_suggest(parsed.prefix, letter_count):
        # `total` omits the typed word, so it is 0 if no other word matches.
        probability = result.typed_word_mass / max(total, result.typed_word_mass)
        first_words.append(Suggestion(query.apply_case(parsed.prefix), probability))
    prediction = Prediction(
        suggestions,
        parsed.prefix,
        parsed.space_before,
        result.is_exact,
        timed_out=False,
        suffix=parsed.suffix,
    )
    return prediction, first_words


def _merge_entries(
    words: Sequence[Suggestion], entries: Iterable[ProfileEntry], limit: int
) -> tuple[Suggestion, ...]:
    """Return the top `limit` of a mixture of `entries` and `words`, which share the remaining probability."""
    unique_entries = {normalize_word(entry.text): entry for entry in entries}
    entry_mass = sum(entry.probability for entry in unique_entries.values())
    merged = {
        normalize_word(word.text): replace(word, probability=word.probability * max(0, 1 - entry_mass))
        for word in words
    }
    for key, entry in unique_entries.items():
        word_probability = merged[key].probability if key in merged else 0
        merged[key] = Suggestion(entry.text, word_probability + entry.probability / max(1, entry_mass))
    return tuple(_sort_suggestions(merged.values())[:limit])


def _is_single_word(text: str) -> bool:
    return len(text) <= MAX_WORD_LETTERS and WORD_PATTERN.fullmatch(text) is not None


def _sort_suggestions(suggestions: Iterable[Suggestion]) -> list[Suggestion]:
    return sorted(suggestions, key=lambda suggestion: -suggestion.probability)
