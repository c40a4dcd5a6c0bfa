"""The `Lexicon`: words and their frequencies, in flat arrays that can be memory-mapped from the cache."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from predictor._kernels.tree import Trie, WeightedAutomaton
from predictor.cache import Arrays
from predictor.errors import InputError
from predictor.text.normalization import make_sort_key, normalize_whitespace, normalize_word
from predictor.text.orthography import Orthography
from predictor.text_files import read_text, reject_markup
from predictor.validation import validate_strings

LEXICON_FORMAT_VERSION = 4  # increment when the arrays change, so that caches are rebuilt
# Words above this relative frequency are well practised, and misspelt less often. See `get_error_rate`.
FAMILIAR_WORD_FREQUENCY = 1e-5


class StringTable:
    """A read-only list of byte strings, stored in `arrays` as a buffer called `name` and its offsets."""

    def __init__(self, arrays: Arrays, name: str) -> None:
        self._buffer = arrays[name].data
        self._offsets = arrays[f"{name}.starts"].data

    def __getitem__(self, index: int) -> bytes:
        return bytes(self._buffer[self._offsets[index] : self._offsets[index + 1]])

    @staticmethod
    def build_arrays(name: str, strings: Sequence[bytes]) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the (array name, array) pairs from which `StringTable(arrays, name)` reads `strings`."""
        yield name, np.frombuffer(b"".join(strings), np.uint8)
        yield f"{name}.starts", np.cumsum([0, *map(len, strings)], dtype=np.int32)


class Lexicon:
    """An immutable set of words, each with a spelling and a relative frequency.

    A word's *index* is its position in order of sort key. Every `word` parameter is a normalized word.

    Args:
        arrays: The output of `build_lexicon_arrays`.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.trie = Trie(arrays["keys"])
        self.spellings = StringTable(arrays, "spellings")  # in UTF-8, by index
        self.alphabet = frozenset(map(chr, arrays["alphabet"].tolist()))  # letters of the non-ASCII words
        # Prefix sums by index, starting with 0: of relative frequency, and of its product with error rate.
        self._frequency_sums = arrays["frequency_sums"]
        self._error_frequency_sums = arrays["error_frequency_sums"]

    @classmethod
    def from_words(cls, words: Iterable[str]) -> Self:
        """Return a lexicon of `words`, with equal frequencies.

        Of several casings of one word, the one that is closest to lower case is used.
        """
        spellings = {normalize_word(word): word for word in sorted(words)}
        return cls(dict(build_lexicon_arrays(dict.fromkeys(spellings.values(), 1.0))))

    def __len__(self) -> int:
        return len(self.trie)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and bool(self.trie) and bool(self.get_spellings(word))

    def find_indices(self, word: str) -> range:
        """Return the indices of the words that have the same sort key as `word`."""
        return range(*self.trie.find_range(make_sort_key(word) + b"\0"))

    def get_word(self, index: int) -> str:
        """Return the normalized word at `index`."""
        return normalize_word(self.spellings[index].decode())

    def get_spelling(self, word: str) -> str | None:
        """Return the lexicon's first spelling of the normalized `word`, or None if `word` is absent."""
        return next(iter(self.get_spellings(word)), None)

    def get_spellings(self, word: str) -> list[str]:
        """Return all spellings of the normalized `word`. Only "ß" against "ss" gives several."""
        spellings = [self.spellings[index].decode() for index in self.find_indices(word)]
        return [spelling for spelling in spellings if normalize_word(spelling) == word]

    def get_frequency(self, word: str) -> float:
        """Return the relative frequency of the normalized `word`, or 0 if it is absent."""
        indices = self.find_indices(word)
        return float(self._frequency_sums[indices.stop] - self._frequency_sums[indices.start])

    def get_frequencies(self) -> np.ndarray:
        """Return the relative frequency of every word, by index."""
        return np.diff(self._frequency_sums)

    def get_error_rate(self, word: str) -> float:
        """Return how often `word` is misspelt, relative to a rare word.

        The rate is min(1, sqrt(FAMILIAR_WORD_FREQUENCY / relative frequency)).
        """
        return math.sqrt(FAMILIAR_WORD_FREQUENCY / max(FAMILIAR_WORD_FREQUENCY, self.get_frequency(word)))

    def find_top_k(
        self, automaton: WeightedAutomaton, k: int, min_score: float = 0, *, with_error_rate: bool = False
    ) -> dict[str, float]:
        """Return {normalized word: score} for the `k` best words that score over `min_score`, best first.

        A word's score is its weight in `automaton` times its relative frequency, and also times its error
        rate if `with_error_rate` is true.
        """
        prefix_sums = self._error_frequency_sums if with_error_rate else self._frequency_sums
        matches = automaton.find_top_k(self.trie, prefix_sums, k, min_score)
        return {self.get_word(index): score for score, index in matches}

    def find_corrections(
        self, automaton: WeightedAutomaton, k: int, min_score: float
    ) -> list[tuple[int, float, float]]:
        """Return the words that `find_top_k(automaton, k, min_score, with_error_rate=True)` selects.

        Each is a tuple (index, weight in `automaton` times error rate, relative frequency).
        """
        matches = automaton.find_top_k(self.trie, self._error_frequency_sums, k, min_score)
        frequency_sums = self._frequency_sums.data
        return [
            (index, score / (frequency := frequency_sums[index + 1] - frequency_sums[index]), frequency)
            for score, index in matches
        ]


def pack_trie_keys(keys: Iterable[bytes]) -> np.ndarray:
    """Return the sorted `keys` as one buffer of NUL-terminated strings, which is the input of `Trie`."""
    return np.frombuffer(b"".join(key + b"\0" for key in keys), np.uint8)


def build_lexicon_arrays(frequencies: Mapping[str, float]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the (name, array) pairs of a `Lexicon`, given `frequencies` by spelling, in any unit."""
    entries = sorted((make_sort_key(spelling), spelling) for spelling in frequencies)
    yield "keys", pack_trie_keys(key for key, _ in entries)
    yield from StringTable.build_arrays("spellings", [spelling.encode() for _, spelling in entries])

    alphabet = {
        letter for key, spelling in entries if not key.isascii() for letter in normalize_word(spelling)
    }
    yield "alphabet", np.array(sorted(map(ord, alphabet)), np.int32)

    relative_frequencies = np.array([0, *(frequencies[spelling] for _, spelling in entries)], np.float64)
    relative_frequencies /= relative_frequencies.sum() or 1
    error_frequencies = np.minimum(
        relative_frequencies, np.sqrt(FAMILIAR_WORD_FREQUENCY * relative_frequencies)
    )
    yield "frequency_sums", relative_frequencies.cumsum()
    yield "error_frequency_sums", error_frequencies.cumsum()


def read_lexicon(source: str | os.PathLike[str] | Iterable[str], orthography: Orthography) -> Lexicon:
    """Return a lexicon of the words in `source`, which is a file's path or an iterable of strings.

    The file may be plain text or any format that `parse_word_list` recognises. `orthography` splits the text
    into words. Raises InputError if there are none.
    """
    from predictor.language.wordlist import parse_word_list  # compiling its patterns would delay every start

    if isinstance(source, str | os.PathLike):
        text, suffix = read_text(Path(source)), Path(source).suffix.lower()
        reject_markup(text, suffix)
        entries = parse_word_list(text, suffix)
        lines = [text] if entries is None else [entry for entry, _ in entries]
    else:
        lines = validate_strings("lexicon", source)
    lexicon = Lexicon.from_words(
        word for line in lines for word in orthography.extract_words(normalize_whitespace(line))
    )
    if not lexicon:
        raise InputError("lexicon contains no words")
    return lexicon
