"""Word segmentation: reads the typed letters as several dictionary words.

A *segmentation* restores missing spaces, hyphens or apostrophes, as in "alot", "tshirt" and "cest". It
crosses a word boundary, so the search tree cannot hold it, and it is scored separately. A *generated
compound* is one word that the dictionary lacks, such as "Duschstuhl", and is searched like any other word.
A few of each are preselected by unigram frequency.
"""

import math
from collections.abc import Iterator, Sequence

from predictor.language.lexicon import Lexicon
from predictor.search.query import Query
from predictor.spelling.error_model import INCOMPLETE_WORD_WEIGHT, InputLikelihood, build_exact_automaton
from predictor.spelling.key_events import KeyEvent, build_key_events
from predictor.text.normalization import WORD_PATTERN, append_space, normalize_word, strip_diacritics

OMITTED_SPACE_WEIGHT = 0.01  # the likelihood ratio of omitting a space to typing it
MIN_SEGMENTED_LETTERS = 3  # fewer can be split in too many ways
MAX_SEGMENTED_LETTERS = 24  # more than three words have
MAX_SEGMENT_COUNT = 3
MAX_SEGMENTATION_COUNT = 2  # that are scored, since each costs several rows
HYPHENATED_WORD_FREQUENCY = 1e-4  # assumed for each of the language's hyphenated words

MIN_MODIFIER_LETTERS = 3  # in a compound's first word; fewer match too many words
MIN_TYPED_HEAD_LETTERS = 2  # typed of its second word, the head, for the same reason
MIN_HEAD_LETTERS = 4  # a shorter noun is more often a suffix, as "Ion" is
MAX_COMPOUND_COUNT = 8  # and none is generated while the dictionary has this many words for the prefix
HEAD_LOOKUP_COUNT = 24  # the most frequent words that are examined for nouns
# A compound's relative frequency is this times the geometric mean of its words' frequencies. Two common words
# then make one that is just too rare for the dictionary.
COMPOUND_FREQUENCY_FACTOR = 1e-4


def find_segmentations(query: Query, likelihood: InputLikelihood) -> dict[str, float]:
    """Return the weight of each multi-word spelling of the key events that is to be scored.

    Words co-occur far more often than their unigram frequencies predict, which offsets the cost of an omitted
    space. So a segmentation is kept if the product of its frequencies beats the best single word's.
    """
    request, language, key_events = query.request, query.language, likelihood.key_events
    has_valid_length = MIN_SEGMENTED_LETTERS <= len(key_events) <= MAX_SEGMENTED_LETTERS
    if not (request.corrections and language.lexicon and has_valid_length):
        return {}
    weights = {}
    for word in language.hyphenated_words.find_top_k(likelihood.automaton, MAX_SEGMENTATION_COUNT):
        weight = likelihood.compute_weight(word)
        if (
            language.lexicon is language.dictionary
            and weight * HYPHENATED_WORD_FREQUENCY > likelihood.best_score
        ):
            weights[language.hyphenated_words.get_spelling(word) or word] = weight
    if not request.taps:  # ambiguous taps can be split into words almost anywhere
        splits = _iter_splits(language.dictionary, key_events, likelihood.best_score, MAX_SEGMENT_COUNT)
        multi_word_splits = sorted((split for split in splits if len(split[1]) > 1), reverse=True)
        for _, words, is_complete in multi_word_splits[:MAX_SEGMENTATION_COUNT]:
            if all(map(query.can_suggest, words)):
                text = "".join(append_space(query.get_spelling(word)) for word in words).rstrip()
                weight = OMITTED_SPACE_WEIGHT ** text.count(" ") * (
                    1 if is_complete else INCOMPLETE_WORD_WEIGHT
                )
                weights |= {text: weight, text.replace(" ", "-"): weight}
    excluded, is_allowed = set(map(normalize_word, request.exclude)), query.personalization.is_allowed
    return {
        text: weight * min(map(language.get_rarity_weight, query.split_words(text)))
        for text, weight in weights.items()
        if normalize_word(text) not in excluded
        and all(is_allowed(normalize_word(word), 0) for word in (text, *WORD_PATTERN.findall(text)))
    }


def is_corrected_segmentation(likelihood: InputLikelihood, text: str) -> bool:
    """Return whether `text` corrects the input. An omitted space or hyphen does; an apostrophe does not."""
    return not WORD_PATTERN.fullmatch(text) or likelihood.is_correction(normalize_word(text))


def _iter_splits(
    dictionary: Lexicon, key_events: Sequence[KeyEvent], min_frequency: float, max_word_count: int
) -> Iterator[tuple[float, tuple[str, ...], bool]]:
    """Yield (frequency, words, is_complete) for each split of `key_events` into up to `max_word_count` words.

    The frequency is the product of the words', and exceeds `min_frequency`. The last word may be incomplete.
    """

    def find_words(events: Sequence[KeyEvent]) -> dict[str, float]:
        automaton = build_exact_automaton(events, whole=True)
        return dictionary.find_top_k(automaton, MAX_SEGMENTATION_COUNT, min_frequency)

    for length in range(1, len(key_events)) if max_word_count > 1 else ():
        for word, frequency in find_words(key_events[:length]).items():
            tails = _iter_splits(
                dictionary, key_events[length:], min_frequency / frequency, max_word_count - 1
            )
            for tail_frequency, words, is_complete in tails:
                yield frequency * tail_frequency, (word, *words), is_complete
    complete_words = find_words(key_events)
    yield from ((frequency, (word,), True) for word, frequency in complete_words.items())
    longer_words = dictionary.find_top_k(
        build_exact_automaton(key_events), MAX_SEGMENTATION_COUNT, min_frequency / INCOMPLETE_WORD_WEIGHT
    )
    for word, frequency in longer_words.items():
        if word not in complete_words:
            yield frequency * INCOMPLETE_WORD_WEIGHT, (word,), False


def generate_compounds(query: Query) -> dict[str, float]:
    """Return the estimated relative frequency of a few compounds that complete the prefix, by spelling.

    Each is a typed word, a linking morpheme, and a noun that starts with the remaining letters.
    """
    language, dictionary = query.language, query.language.dictionary

    def find_completions(prefix: str, count: int) -> dict[str, float]:
        return dictionary.find_top_k(build_exact_automaton(build_key_events(prefix)), count)

    if not language.linking_morphemes or language.lexicon is not dictionary or query.request.taps:
        return {}
    splits = list(_iter_compound_splits(query))
    if not splits or len(find_completions(query.parsed.prefix, MAX_COMPOUND_COUNT)) == MAX_COMPOUND_COUNT:
        return {}
    frequencies: dict[str, float] = {}
    for modifier, morpheme, head_prefix in splits:
        for head, head_frequency in find_completions(head_prefix, HEAD_LOOKUP_COUNT).items():
            noun = query.get_spelling(head)
            if noun.istitle() and len(noun) >= MIN_HEAD_LETTERS and query.can_suggest(head):
                compound = (query.get_spelling(modifier) + morpheme + noun).capitalize()
                if normalize_word(compound) not in dictionary:
                    mean = math.sqrt(dictionary.get_frequency(modifier) * head_frequency)
                    frequencies[compound] = max(
                        COMPOUND_FREQUENCY_FACTOR * mean, frequencies.get(compound, 0)
                    )
    ranked = sorted(frequencies, key=frequencies.__getitem__, reverse=True)
    return {compound: frequencies[compound] for compound in ranked[:MAX_COMPOUND_COUNT]}


def _iter_compound_splits(query: Query) -> Iterator[tuple[str, str, str]]:
    """Yield each split of the prefix into (dictionary word, linking morpheme, remaining letters)."""
    language, prefix = query.language, normalize_word(query.parsed.prefix)
    for end in range(MIN_MODIFIER_LETTERS, len(prefix) - MIN_TYPED_HEAD_LETTERS + 1):
        automaton = build_exact_automaton(build_key_events(prefix[:end]), whole=True)
        for modifier in language.dictionary.find_top_k(automaton, 1):
            if not (modifier.isalpha() and query.can_suggest(modifier)):
                continue
            for morpheme in language.linking_morphemes:
                rest = prefix[end:].removeprefix(morpheme)
                if prefix.startswith(morpheme, end) and len(strip_diacritics(rest)) >= MIN_TYPED_HEAD_LETTERS:
                    yield modifier, morpheme, rest
