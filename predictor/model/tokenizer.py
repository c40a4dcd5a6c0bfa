"""Encode text as token ids, and decode token ids as text."""

import json
import operator
from collections.abc import Callable, Iterable
from itertools import pairwise

import regex
from sentencepiece import SentencePieceProcessor

from predictor.cache import Arrays
from predictor.errors import InputError


class Tokenizer:
    """A thread-safe SentencePiece or byte-level BPE tokenizer.

    Args:
        arrays: The result of `Vocabulary.build_arrays`.
    """

    def __init__(self, arrays: Arrays) -> None:
        bos, adds_leading_space = arrays["tokenizer.settings"].tolist()
        self.bos: int = bos  # the beginning-of-sequence token
        self._leading_space = " " if adds_leading_space else ""
        self._piece_bytes = arrays["tokenizer.bytes"].data
        self._piece_offsets = arrays["tokenizer.offsets"].data  # [vocab + 1] indices into `_piece_bytes`
        processor = SentencePieceProcessor(model_proto=arrays["tokenizer.spm"].tobytes())
        self._encode: Callable[[str], list[int]] = processor.encode
        if "tokenizer.bpe" in arrays:
            bpe_arguments = json.loads(arrays["tokenizer.bpe"].tobytes())
            self._encode = ByteLevelEncoder(processor, **bpe_arguments).encode

    def encode(self, text: str) -> list[int]:
        """Return the token ids of `text` at the start of a sequence, without `bos`.

        Text that looks like a control token is encoded as ordinary characters.
        """
        return self._encode(self._leading_space + _repair_surrogates(text)) if text != "" else []

    def encode_continuation(self, text: str) -> list[int]:
        """Return the token ids of `text` in the middle of a sequence, where no leading space is added."""
        return self._encode(_repair_surrogates(text))

    def decode(self, tokens: Iterable[int]) -> str:
        """Return the text of `tokens`, with control tokens omitted and invalid UTF-8 replaced by U+FFFD."""
        try:
            data = b"".join(self._get_piece(operator.index(token)) for token in tokens)
        except TypeError:
            raise InputError("tokens must be an iterable of integers") from None
        return data.decode(errors="replace").removeprefix(self._leading_space)

    def get_pieces(self) -> list[bytes]:
        """Return the bytes of every token, indexed by token id. Control and unused tokens are empty."""
        data = bytes(self._piece_bytes)
        return [data[start:end] for start, end in pairwise(self._piece_offsets)]

    def _get_piece(self, token: int) -> memoryview:
        vocabulary_size = len(self._piece_offsets) - 1
        if not 0 <= token < vocabulary_size:
            raise InputError(f"tokens must contain only ids from 0 to {vocabulary_size - 1}")
        return self._piece_bytes[self._piece_offsets[token] : self._piece_offsets[token + 1]]


def _repair_surrogates(text: str) -> str:
    """Return `text` with surrogate pairs combined and lone surrogates replaced by U+FFFD."""
    if not isinstance(text, str):
        raise InputError(f"text must be a string, not {type(text).__name__}")
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class ByteLevelEncoder:
    """A byte-level BPE encoder that splits text into words, and merges each one's bytes with SentencePiece.

    The `tokenizers` library gives the same tokens, but takes four times the time and memory to load.
    The names of the arguments after `processor` are keys in the cached "tokenizer.bpe" array.

    Args:
        processor: A SentencePiece model whose scores reproduce the BPE merges.
        alphabet: The character that represents each byte value in `processor`, or "" if it has no token.
        patterns: The pre-tokenizer's regular expressions, applied in order.
        whole_words: Whether a word that is in the vocabulary bypasses the merges.
        added: The ids of the user-defined tokens, which are matched before pre-tokenization.
    """

    def __init__(
        self,
        processor: SentencePieceProcessor,
        alphabet: list[str],
        patterns: list[str],
        whole_words: bool,
        added: dict[str, int],
    ) -> None:
        self._processor = processor
        self._alphabet = alphabet
        self._split_patterns = [regex.compile(f"({pattern})") for pattern in patterns]
        self._matches_whole_words = whole_words
        self._added_token_ids = added
        self._added_token_pattern = regex.compile(r"(\L<added>)", added=added) if added else None

    def encode(self, text: str) -> list[int]:
        tokens = []
        for segment in self._added_token_pattern.split(text) if self._added_token_pattern else [text]:
            if segment in self._added_token_ids:
                tokens.append(self._added_token_ids[segment])
                continue
            words = [segment]
            for pattern in self._split_patterns:
                words = [part for word in words for part in pattern.split(word) if part]
            for word in words:
                tokens += self._encode_word(word.encode().decode("latin-1").translate(self._alphabet))
        return tokens

    def _encode_word(self, word: str) -> list[int]:
        """Return the token ids of one pre-tokenized `word`, which is written in the byte-level alphabet."""
        processor = self._processor
        if self._matches_whole_words and (token := processor.piece_to_id(word)) != processor.unk_id():
            return [token]
        return list(processor.encode(word))
