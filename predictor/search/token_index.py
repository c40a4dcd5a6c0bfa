"""Indexes that relate a model's tokens to words, built once and shared by every predictor on the model.

A *piece* is the bytes of a token. Pieces are sorted so that those with a common prefix are adjacent, and a
piece's *column* is its position in that order.

A model spells a word with the tokens that it was trained on, and hardly ever with others. So the search
counts only a word's *canonical tokenizations*: the tokenizer's output for each casing, and any single token
that equals the word.
"""

import codecs
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import regex

from predictor._kernels.tree import FREQUENCY_BITS, FREQUENCY_STEPS_PER_OCTAVE, TokenizationTable, Trie
from predictor.cache import Arrays, load_or_build_arrays
from predictor.engine.model import Model
from predictor.engine.packing import pad_to_panel
from predictor.language.language import Language
from predictor.language.lexicon import Lexicon, StringTable, build_lexicon_arrays, pack_trie_keys
from predictor.model.tokenizer import Tokenizer
from predictor.text.normalization import APOSTROPHES, LETTER_CLASS, make_sort_key, normalize_word

INDEX_FORMAT_VERSION = 6  # raise it whenever this module's arrays change, so that caches are rebuilt
MIN_CURLY_FREQUENCY = 1e-6  # a word this frequent is also tokenized with a curly apostrophe
MIN_FIRST_TOKEN_FRACTION = 0.05  # of the frequency under a first token, for a word to be listed under it

SPACE = b" "
_WORD_PART_PATTERN = regex.compile(rf"(?:{LETTER_CLASS}|[\p{{M}}{APOSTROPHES}])*")

type TokenPath = tuple[int, ...]  # the tokens after the context; the empty path is the root
type PartialCharacters = frozenset[bytes] | None  # incomplete UTF-8 sequences to allow; None allows all
type NamedArrays = Iterator[tuple[str, np.ndarray]]


class PieceKind(IntEnum):
    WORD_START = 0  # a space, then the start of a word
    WORD_PART = 1  # letters with no leading space
    CHARACTER_TAIL = 2  # begins with a UTF-8 continuation byte
    OTHER = 3


class SuccessorTokens(NamedTuple):
    """The pieces that can extend a path within a word, ordered by the sort keys that they append."""

    trie: Trie
    usable: bytes  # by piece: 0 if it ends in a partial character that no candidate contains
    columns: Sequence[int]
    selection: slice | list[int]  # the same columns, as a numpy index


def decode_word_part(data: bytes) -> tuple[str, bytes] | None:
    """Split UTF-8 `data` into complete characters and trailing bytes; None if it cannot be in a word."""
    try:
        text, byte_count = codecs.utf_8_decode(data, "strict", False)
    except UnicodeDecodeError:
        return None
    return (text, data[byte_count:]) if _WORD_PART_PATTERN.fullmatch(text) else None


def list_partial_characters(alphabet: frozenset[str]) -> PartialCharacters:
    """Return the proper UTF-8 prefixes of `alphabet`'s letters, in both cases, and the curly apostrophe."""
    encodings = [form.encode() for letter in {*alphabet, "’"} for form in (letter, letter.upper())]
    return frozenset(encoding[:length] for encoding in encodings for length in range(len(encoding)))


def list_casings(text: str) -> set[str]:
    """Return the casings of `text` whose probabilities are summed: as given, lower case and capitalised."""
    return {text, text.lower(), text.capitalize()}


def is_boundary(piece: bytes) -> bool:
    """Return whether `piece` ends the preceding word, by its first character. A control token always does."""
    first_character = codecs.utf_8_decode(piece, "ignore", False)[0][:1]
    return not piece or not (_is_character_tail(piece) or _WORD_PART_PATTERN.fullmatch(first_character))


def _is_character_tail(piece: bytes) -> bool:
    return b"\x80" <= piece < b"\xc0"


def _classify_piece(piece: bytes) -> tuple[PieceKind, bytes, bytes]:
    """Return the kind of `piece`, the sort key of its complete characters, and its trailing bytes."""
    if _is_character_tail(piece):
        return PieceKind.CHARACTER_TAIL, b"", b""
    if not piece or (decoded := decode_word_part(piece.removeprefix(SPACE))) is None:
        return PieceKind.OTHER, b"", b""
    kind = PieceKind.WORD_START if piece.startswith(SPACE) else PieceKind.WORD_PART
    return kind, make_sort_key(decoded[0]), decoded[1]


def build_piece_arrays(pieces: Sequence[bytes]) -> NamedArrays:
    """Yield the arrays of a `PieceTable` for `pieces`, which are indexed by token."""
    rows = sorted((*_classify_piece(piece), token) for token, piece in enumerate(pieces))
    order = [token for *_, token in rows]
    boundary_mask = np.array(list(map(is_boundary, pieces)), np.float32)
    yield "order", np.array(order, np.int32)
    yield "columns", np.argsort(order).astype(np.int32)
    yield "boundary_mask", np.pad(boundary_mask, (0, pad_to_panel(len(pieces)) - len(pieces)))
    yield "kind_starts", np.searchsorted([kind for kind, *_ in rows], list(PieceKind))
    yield "partial_columns", np.flatnonzero([bool(trailing) for _, _, trailing, _ in rows])
    for trie_kind in (PieceKind.WORD_START, PieceKind.WORD_PART):
        yield trie_kind.name, pack_trie_keys(key for kind, key, *_ in rows if kind == trie_kind)
    yield from StringTable.build_arrays("pieces", [pieces[token] for token in order])


class PieceTable:
    """A model's vocabulary in column order, which is also the order of each next-token distribution."""

    def __init__(self, arrays: Arrays) -> None:
        self.order = arrays["order"]  # by column: the token
        self.tokens = self.order.data  # the same array as a memoryview, which yields Python integers
        self.columns = arrays["columns"].data  # by token
        self.boundary_mask = arrays["boundary_mask"]  # by token, padded: 1 for a boundary, otherwise 0
        self.texts = StringTable(arrays, "pieces")  # by column
        self._kind_starts: list[int] = arrays["kind_starts"].tolist()  # by kind: its first column
        self._tries = {kind: Trie(arrays[kind.name]) for kind in (PieceKind.WORD_START, PieceKind.WORD_PART)}
        self._partial_columns: list[int] = arrays["partial_columns"].tolist()  # they end inside a character
        self.get_successors = lru_cache(maxsize=48)(self._find_successors)

    def _find_successors(self, pending: bytes, allowed: PartialCharacters) -> SuccessorTokens:
        """Return the pieces that can follow a path whose `pending` is SPACE, a partial character or empty.

        A piece that ends in a partial character has a short sort key, which would loosen the upper bounds of
        a great many words. It is marked usable only if that partial character is `allowed`.
        """

        def is_usable(trailing: bytes) -> bool:
            return allowed is None or trailing in allowed

        kind = {SPACE: PieceKind.WORD_START, b"": PieceKind.WORD_PART}.get(pending, PieceKind.CHARACTER_TAIL)
        columns = range(self._kind_starts[kind], self._kind_starts[kind + 1])
        if kind != PieceKind.CHARACTER_TAIL:
            usable = bytearray(b"\1" * len(columns))
            for column in filter(columns.__contains__, self._partial_columns):
                usable[column - columns.start] = is_usable(_classify_piece(self.texts[column])[2])
            selection = slice(columns.start, columns.stop)
            return SuccessorTokens(self._tries[kind], bytes(usable), columns, selection)
        tails = sorted(
            (make_sort_key(decoded[0]), column, is_usable(decoded[1]))
            for column in columns
            if (decoded := decode_word_part(pending + self.texts[column]))
        )
        trie = Trie(pack_trie_keys(key for key, *_ in tails))
        tail_columns = [column for _, column, _ in tails]
        return SuccessorTokens(
            trie, bytes(flag for *_, flag in tails), array("i", tail_columns), tail_columns
        )


def build_tokenization_arrays(
    tokenizer: Tokenizer, pieces: PieceTable, lexicon: Lexicon, *, match_any_case: bool = True
) -> NamedArrays:
    """Yield the arrays of a `TokenizedLexicon`, in the layout that the kernels' `TokenizationTable` reads.

    `match_any_case` adds the single tokens that equal a word in any casing. Finding those takes a tenth of a
    second, however small `lexicon` is.
    """
    single_tokens = defaultdict[str, list[TokenPath]](list)
    for token, piece in enumerate(tokenizer.get_pieces() if match_any_case else ()):
        single_tokens[normalize_word(piece.decode(errors="replace"))].append((token,))
    for has_space in (False, True):
        path_counts, path_lengths, tokens = array("i"), array("i"), array("i")
        for paths in _iter_canonical_paths(tokenizer, lexicon, " " * has_space, single_tokens):
            path_counts.append(len(paths))
            for path in paths:
                path_lengths.append(len(path))
                tokens.extend(path)
        depths = np.arange(len(tokens)) - np.repeat(np.cumsum(path_lengths) - path_lengths, path_lengths)
        frequencies = np.repeat(np.repeat(lexicon.get_frequencies(), path_counts), path_lengths)
        octaves = -np.log2(_compute_step_fractions(np.array(tokens), depths, frequencies))
        codes = np.minimum(np.round(octaves * FREQUENCY_STEPS_PER_OCTAVE), (1 << FREQUENCY_BITS) - 1)
        steps = np.asarray(pieces.columns)[tokens] << FREQUENCY_BITS | codes.astype(np.int32)
        tail_lengths = np.r_[len(path_lengths), np.subtract(path_lengths, 1)]
        yield f"{has_space}.starts", np.cumsum([0, *path_counts], dtype=np.int32)
        yield f"{has_space}.tails", np.cumsum(tail_lengths, dtype=np.int32)
        yield f"{has_space}.steps", steps[np.argsort(depths > 0, kind="stable")]


def _iter_canonical_paths(
    tokenizer: Tokenizer, lexicon: Lexicon, space: str, single_tokens: Mapping[str, list[TokenPath]]
) -> Iterator[list[TokenPath]]:
    """Yield the sorted canonical tokenizations of `space` plus each word of `lexicon`.

    Spellings that differ only by "ß" are one normalized word, so each of them gets the paths of all.
    """
    for word_index in range(len(lexicon)):
        word = normalize_word(spelling := lexicon.spellings[word_index].decode())
        spellings = lexicon.get_spellings(word) if "ss" in word else [spelling]
        texts = set[str]().union(*map(list_casings, spellings))
        if "'" in word and lexicon.get_frequency(word) >= MIN_CURLY_FREQUENCY:
            texts |= {text.replace("'", "’") for text in texts}
        paths = {tuple(tokenizer.encode_continuation(space + text)) for text in texts}
        yield sorted(paths.union(single_tokens.get(space + word, ())) - {()})


def _compute_step_fractions(tokens: np.ndarray, depths: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """For each token of each path, return the path's fraction of the frequency of all paths with that prefix.

    The three arrays hold the concatenated paths, with one element for each token.
    """
    fractions, prefix_ids = np.zeros(len(tokens)), np.zeros(len(tokens), np.int64)
    for depth in range(depths.max(initial=0) + 1):
        indices = np.flatnonzero(depths == depth)
        parent_ids = prefix_ids[indices - 1] if depth else np.int64(0)
        prefix_ids[indices] = np.unique(parent_ids << 32 | tokens[indices], return_inverse=True)[1]
        totals = np.bincount(prefix_ids[indices], frequencies[indices])
        fractions[indices] = frequencies[indices] / totals[prefix_ids[indices]]
    return fractions


class TokenizedLexicon:
    """A `lexicon` with its words' canonical tokenizations and optional `weights`. Threads may share one."""

    def __init__(self, lexicon: Lexicon, arrays: Arrays, weights: np.ndarray | None = None) -> None:
        self.lexicon = lexicon
        self.tables = []  # indexed by whether the word has a leading space
        for has_space in (False, True):
            starts, tails, steps = (arrays[f"{has_space}.{name}"] for name in ("starts", "tails", "steps"))
            self.tables.append(TokenizationTable(lexicon.trie, starts, tails, steps, weights))

    def find_words_by_first_token(self, column: int, piece: bytes) -> list[tuple[str, float]]:
        """Return (spelling, fraction of the token's frequency) for the commonest words that start with it.

        `piece` is the token's bytes, which begin with a space, and `column` is its column.
        """
        sort_key = make_sort_key(piece[1:].decode(errors="ignore"))
        matches = self.tables[True].find_words_by_first_token(column, sort_key, MIN_FIRST_TOKEN_FRACTION)
        return [(self.lexicon.spellings[index].decode(), fraction) for index, fraction in matches]


class LanguageIndex(NamedTuple):
    """One language's words, tokenized for one model."""

    dictionary: TokenizedLexicon
    names: TokenizedLexicon  # proper names that are in the model's vocabulary and not in the dictionary


class TokenIndex:
    """The indexes of one model. They are cached on disk, and hold no typed text."""

    def __init__(self, model: Model) -> None:
        self._cache_name, self._tokenizer = model.cache_name, model.tokenizer
        self._cache_key = f"{INDEX_FORMAT_VERSION} {model.cache_key}"
        arrays = load_or_build_arrays(
            f"{self._cache_name}-pieces",
            self._cache_key,
            lambda: build_piece_arrays(self._tokenizer.get_pieces()),
        )
        self.pieces = PieceTable(arrays)
        self._languages: dict[str, LanguageIndex] = {}  # by language code

    def get_language_index(self, language: Language) -> LanguageIndex:
        """Return the tokenized words of `language`. Building them, on first use, takes seconds."""
        if language.code not in self._languages:
            self._languages[language.code] = self._load_language_index(language)
        return self._languages[language.code]

    def tokenize_lexicon(self, lexicon: Lexicon) -> TokenizedLexicon:
        """Tokenize a small `lexicon` in memory. Nothing is cached, so it may hold typed text."""
        arrays = build_tokenization_arrays(self._tokenizer, self.pieces, lexicon, match_any_case=False)
        return TokenizedLexicon(lexicon, dict(arrays))

    def _load_language_index(self, language: Language) -> LanguageIndex:
        def load_arrays(name: str, build: Callable[..., NamedArrays], *arguments: object) -> Arrays:
            return load_or_build_arrays(
                f"{self._cache_name}-{language.code}-{name}",
                f"{self._cache_key} {language.cache_key}",
                partial(build, self._tokenizer, *arguments),
            )

        dictionary, names = language.dictionary, Lexicon(load_arrays("names", _build_name_arrays, language))
        word_paths = load_arrays("paths", build_tokenization_arrays, self.pieces, dictionary)
        name_paths = load_arrays("names-paths", build_tokenization_arrays, self.pieces, names)
        return LanguageIndex(
            TokenizedLexicon(dictionary, word_paths, language.rarity_weights),
            TokenizedLexicon(names, name_paths),
        )


_token_indexes: WeakKeyDictionary[Model, TokenIndex] = WeakKeyDictionary()


def get_token_index(model: Model) -> TokenIndex:
    """Return the `TokenIndex` that all predictors on `model` share."""
    if model not in _token_indexes:
        _token_indexes[model] = TokenIndex(model)
    return _token_indexes[model]


def _build_name_arrays(tokenizer: Tokenizer, language: Language) -> NamedArrays:
    """Yield the arrays of a `Lexicon` of the capitalised tokens that are likely to be proper names.

    A token is left out if it also exists in lower case, or is a prefix of another token or of a word.
    """
    pieces = tokenizer.get_pieces() if language.scoring.names else []
    texts = sorted({piece.decode(errors="replace")[1:] for piece in pieces if piece.startswith(SPACE)})
    lowercase_texts = {text for text in texts if text.islower()}
    return build_lexicon_arrays(
        {
            text: 1.0
            for text, next_text in zip(texts, [*texts[1:], ""], strict=False)
            if regex.fullmatch(r"\p{Lu}\p{Ll}{3,}", text)
            and not (text.lower() in lowercase_texts or next_text.startswith(text))
            and not range(*language.dictionary.trie.find_range(text.lower().encode()))
        }
    )
