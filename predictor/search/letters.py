"""Computes the distribution of the next character, by summing the search tree's mass by character."""

from collections.abc import Mapping

from predictor.language.language import load_listed_words
from predictor.search.path_tree import PathTree
from predictor.search.query import Query
from predictor.spelling.error_model import build_exact_automaton
from predictor.spelling.key_events import build_key_events
from predictor.text.normalization import (
    decompose_word,
    make_sort_key,
    normalize_apostrophes,
    normalize_word,
    strip_diacritics,
)

MAX_FRONTIER_FRACTION = 0.02  # the search stops once the frontier could add at most this to the mass found
MIN_RELATIVE_MASS = 0.01  # a node below this fraction of the largest one's mass waits for a later pass
MAX_EXPANSION_COUNT = 6  # nodes in a pass
MIN_FILTERED_FRACTION = (
    0.02  # a less probable letter points to no word, so it is not checked against the filter
)
FILTER_SAMPLE_WORD_COUNT = 4  # the most frequent words after a letter, which stand for all of them
SMOOTHING_MASS = 0.003  # spread uniformly, so that no key has probability 0


def compute_letter_masses(
    tree: PathTree, prefix: str, has_leading_space: bool, alphabet: str, *, allow_empty_word: bool = False
) -> tuple[dict[str, float], float]:
    """Return the probability of `prefix` and then each character, and an upper bound on the mass not found.

    The characters are `alphabet`, the apostrophe, and a space that stands for any boundary. With
    `allow_empty_word`, that boundary may come before any letter. Only a frontier node whose text is a prefix
    of `prefix` can hide the next character, so no other is expanded.
    """
    sort_key = make_sort_key(prefix)
    hypotheses = tree.expand_root(has_leading_space)
    boundary_mass = tree.root_boundary_probability if allow_empty_word else 0.0
    while True:
        masses = _get_letter_masses(tree, sort_key, alphabet + "'") | {" ": boundary_mass}
        node_count = min(MAX_EXPANSION_COUNT, tree.remaining_rows)
        frontier_mass, nodes = tree.word_tree.get_frontier_mass(sort_key, node_count)
        if hypotheses is None or not nodes or frontier_mass <= MAX_FRONTIER_FRACTION * sum(masses.values()):
            return masses, frontier_mass
        min_mass = MIN_RELATIVE_MASS * nodes[0][0]
        hypotheses = tree.expand([tree.get_path(node) for node in nodes if node[0] >= min_mass])
        boundary_mass += sum(mass for text, mass in hypotheses or () if make_sort_key(text) == sort_key)


def _get_letter_masses(tree: PathTree, sort_key: bytes, alphabet: str) -> dict[str, float]:
    """Return the known mass of `sort_key` and then each letter of `alphabet`.

    An accented letter that `alphabet` lacks is counted under its base letter.
    """
    masses = {letter: tree.word_tree.get_prefix_mass(sort_key + make_sort_key(letter)) for letter in alphabet}
    for letter in alphabet:
        if not letter.isascii() and (base := strip_diacritics(letter)) != letter and base[0] in masses:
            if len(base) > 1:
                masses[letter] = tree.get_exact_letter_mass(sort_key, letter)
            masses[base[0]] = max(0, masses[base[0]] - masses[letter])
    return masses


def remove_hidden_mass(masses: dict[str, float], query: Query) -> None:
    """Scale each letter's element of `masses` down by the fraction of its words that must not be suggested.

    That fraction is estimated from the frequencies of the top dictionary words that continue with the letter.
    A continuation that the dictionary lacks is removed if it completes or begins a hidden word.
    """
    personalization, language, prefix = query.personalization, query.language, query.parsed.prefix
    if not personalization.has_restrictions:
        return
    letter_count, min_mass = len(strip_diacritics(prefix)), MIN_FILTERED_FRACTION * sum(masses.values())
    for letter in [letter for letter, mass in masses.items() if letter.isalpha() and mass > min_mass]:
        automaton = build_exact_automaton(build_key_events(prefix + letter))
        frequencies = language.dictionary.find_top_k(automaton, FILTER_SAMPLE_WORD_COUNT)
        if not frequencies:
            frequencies = dict.fromkeys(
                load_listed_words().find_top_k(automaton, 1) or [normalize_word(prefix + letter)], 1
            )
        allowed = sum(f for word, f in frequencies.items() if personalization.is_allowed(word, letter_count))
        masses[letter] *= allowed / sum(frequencies.values())


def add_word_biases(masses: dict[str, float], prefix: str, biases: Mapping[str, float]) -> None:
    """Add each word's bias to the element of `masses` for the character that follows `prefix` in the word."""
    typed_letters = decompose_word(prefix)
    for word, bias in biases.items():
        letters = decompose_word(word) + " "
        if letters.startswith(typed_letters):
            rest = letters[len(typed_letters) :]
            if forms := masses.keys() & {rest[0], normalize_apostrophes(rest)[0]}:
                masses[max(forms)] += bias  # the accented form, if the alphabet has it


def normalize_masses(masses: dict[str, float]) -> dict[str, float]:
    """Return `masses` as a smoothed probability distribution, in descending order."""
    total = sum(masses.values())
    if not total:
        return dict.fromkeys(masses, 1 / len(masses))
    return {
        letter: (1 - SMOOTHING_MASS) * masses[letter] / total + SMOOTHING_MASS / len(masses)
        for letter in sorted(masses, key=masses.__getitem__, reverse=True)
    }
