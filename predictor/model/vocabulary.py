"""A tokenizer's vocabulary in GGUF's representation, and its compilation into the arrays of `Tokenizer`."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import tokenizers
from gguf import GGUFWriter, TokenType
from gguf.vocab import bytes_to_unicode
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from predictor.cache import Arrays
from predictor.errors import ModelError
from predictor.model.gguf_reader import Metadata
from predictor.model.tokenizer import Tokenizer

# Byte-level BPE's alphabet, in which each byte value is represented by one printable character.
BYTE_BY_CHARACTER = {character: byte for byte, character in bytes_to_unicode().items()}
BYTE_TOKEN_PATTERN = re.compile(r"<0x[0-9A-F]{2}>")
MARKUP_PATTERN = re.compile(r"<.+>|\[.+\]")
MAX_TOKEN_CHARACTERS = 4096

DIGIT_PATTERN = r"\p{N}"
_GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_TEKKEN_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class PreTokenizer(NamedTuple):
    """The rules by which a byte-level BPE tokenizer splits text into words before it applies merges."""

    patterns: tuple[str, ...]  # applied in order; both the matches and the text between them become words
    whole_words: bool = False  # whether a word that is in the vocabulary bypasses the merges


# The names are llama.cpp's. Conversion writes the first name of each pre-tokenizer.
_PRE_TOKENIZER_NAMES = {
    PreTokenizer((_GPT2_PATTERN,)): "gpt-2 phi-2 mpt olmo",
    PreTokenizer(
        (DIGIT_PATTERN, _GPT2_PATTERN)
    ): "smollm starcoder refact command-r codeshell exaone minerva-7b",
    PreTokenizer((_LLAMA3_PATTERN,), whole_words=True): "llama-bpe llama3 llama-v3",
    PreTokenizer((_LLAMA3_PATTERN,)): "smaug-bpe dbrx",
    PreTokenizer((_LLAMA3_PATTERN.replace("{1,3}", ""),)): "qwen2 stablelm2",
    PreTokenizer((_TEKKEN_PATTERN,), whole_words=True): "tekken",
    PreTokenizer((r"[\p{P}\$\+<=>\^~\|]+", _GPT2_PATTERN, r"\p{N}+", "[0-9][0-9][0-9]")): "default",
}
PRE_TOKENIZERS = {
    name: pre_tokenizer for pre_tokenizer, names in _PRE_TOKENIZER_NAMES.items() for name in names.split()
}


@dataclass(frozen=True)
class Vocabulary:
    """A vocabulary: byte-level BPE with `merges` if `split` is set, or else SentencePiece with `scores`."""

    tokens: list[str]
    types: list[int]  # the TokenType of each token
    bos: int  # the id of the start token
    eos: int  # the id of the end token
    split: str = ""  # the pre-tokenizer's name: a key of PRE_TOKENIZERS
    merges: list[str] = field(default_factory=list)  # each is "left right", in descending priority
    scores: list[float] = field(default_factory=list)
    adds_leading_space: bool = False

    def __post_init__(self) -> None:
        size = len(self.tokens)
        if len(self.types) != size or (not self.split and len(self.scores) != size):
            raise ModelError("the vocabulary's lists of tokens, types and scores differ in length")
        if not set(self.types) <= set(TokenType) or not all(map(math.isfinite, self.scores)):
            raise ModelError("the vocabulary contains an unknown token type or a score that is not finite")
        if len(set(self.tokens)) < size:
            raise ModelError("the vocabulary contains a duplicate token")
        if not all(0 < len(token) <= MAX_TOKEN_CHARACTERS for token in self.tokens):
            raise ModelError(
                f"every token in the vocabulary must have 1 to {MAX_TOKEN_CHARACTERS} characters"
            )
        if not (0 <= self.bos < size and 0 <= self.eos < size):
            raise ModelError(f"the start or end token id is outside the vocabulary of {size} tokens")

    @classmethod
    def from_metadata(cls, metadata: Metadata) -> Self:
        """Read the vocabulary from the "tokenizer.ggml" keys of a GGUF file's `metadata`."""
        metadata.check_supported("tokenizer.ggml.model", "gpt2", "llama", feature="tokenizer", required=True)
        tokens = metadata.get_list("tokenizer.ggml.tokens", str)
        types = metadata.get_list("tokenizer.ggml.token_type", int, [TokenType.NORMAL.value] * len(tokens))
        if metadata.get("tokenizer.ggml.model", str) == "llama":
            return cls(
                tokens,
                types,
                bos=metadata.get("tokenizer.ggml.bos_token_id", int, 1),
                eos=metadata.get("tokenizer.ggml.eos_token_id", int, 2),
                scores=metadata.get_list("tokenizer.ggml.scores", float),
                adds_leading_space=metadata.get("tokenizer.ggml.add_space_prefix", bool, True),
            )
        metadata.check_supported(
            "tokenizer.ggml.pre", *PRE_TOKENIZERS, feature="pre-tokenizer", required=True
        )
        # Each id defaults to the other: without a start token, the end token preceded each training document.
        eos = metadata.get(
            "tokenizer.ggml.eos_token_id", int, metadata.values.get("tokenizer.ggml.bos_token_id")
        )
        return cls(
            tokens,
            types,
            bos=metadata.get("tokenizer.ggml.bos_token_id", int, eos),
            eos=eos,
            split=metadata.get("tokenizer.ggml.pre", str),
            merges=metadata.get_list("tokenizer.ggml.merges", str),
        )

    def write_metadata(self, writer: GGUFWriter) -> None:
        """Add the vocabulary to `writer` as "tokenizer.ggml" metadata."""
        writer.add_tokenizer_model("gpt2" if self.split else "llama")
        writer.add_tokenizer_pre(self.split or "default")
        writer.add_token_list(self.tokens)
        writer.add_token_types(self.types)
        writer.add_token_merges(self.merges)  # the writer omits an empty list
        writer.add_token_scores(self.scores)
        writer.add_bos_token_id(self.bos)
        writer.add_eos_token_id(self.eos)
        writer.add_add_space_prefix(self.adds_leading_space)

    def pad_to_size(self, size: int) -> Self:
        """Return a copy that is padded with unused tokens to `size`, the embedding matrix's row count."""
        if size < len(self.tokens):
            raise ModelError(f"the tokenizer has {len(self.tokens)} tokens, but the model has only {size}")
        padding_ids = range(len(self.tokens), size)
        return replace(
            self,
            tokens=self.tokens + [f"[PAD{token_id}]" for token_id in padding_ids],
            types=self.types + [TokenType.UNUSED.value] * len(padding_ids),
            scores=[] if self.split else self.scores + [0.0] * len(padding_ids),
        )

    def build_arrays(self) -> Arrays:
        """Return the arrays that `Tokenizer` loads: the serialized tokenizer and the bytes of every token.

        Raises:
            ModelError: The vocabulary is inconsistent, so that `Tokenizer` fails to load the arrays.
        """
        types = self._get_effective_types()
        pieces = list(map(self._decode_token, self.tokens, types, strict=True))
        arrays: Arrays = {
            "tokenizer.settings": np.array([self.bos, self.adds_leading_space], np.int32),
            "tokenizer.bytes": np.frombuffer(b"".join(pieces), np.uint8),
            "tokenizer.offsets": np.cumsum([0, *map(len, pieces)], dtype=np.int32),
        }
        try:
            if self.split:
                serialized = self._serialize_bpe(types)
            else:
                serialized = {"tokenizer.spm": _serialize_sentencepiece(self.tokens, self.scores, types)}
            arrays |= {key: np.frombuffer(data, np.uint8) for key, data in serialized.items()}
            Tokenizer(arrays)
        except (ValueError, RuntimeError, OSError) as error:
            raise ModelError(f"the vocabulary is inconsistent: {str(error)[:200]!r}") from None
        return arrays

    def to_tokenizer_json(self) -> dict[str, Any]:
        """Return this byte-level BPE vocabulary as a tokenizer.json document for the `tokenizers` library."""
        types, pre_tokenizer = self._get_effective_types(), PRE_TOKENIZERS[self.split]
        flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
        token_ids = {token: i for i, token in enumerate(self.tokens) if types[i] != TokenType.UNUSED}
        steps = [
            {"type": "Split", "pattern": {"Regex": {"pattern": pattern, "syntax": "fancy_regex"}}}
            for pattern in pre_tokenizer.patterns
        ]
        _, merges = self._select_byte_level_tokens(types)
        return {
            "version": "2.0",
            "added_tokens": [
                {"id": i, "content": token, "special": types[i] != TokenType.USER_DEFINED, **flags}
                for token, i in token_ids.items()
                if types[i] != TokenType.NORMAL
            ],
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
            "model": {
                "type": "BPE",
                "byte_level": True,
                "ignore_merges": pre_tokenizer.whole_words,
                "vocab": token_ids,
                "merges": merges,
            },
        }

    def _get_effective_types(self) -> list[int]:
        """Return the token types, with user-defined markup such as "<think>" reclassified as control tokens.

        Some models do not mark these tokens as control tokens, but typed text must never encode to them.
        """
        return [
            TokenType.CONTROL
            if token_type == TokenType.USER_DEFINED and MARKUP_PATTERN.fullmatch(token)
            else token_type
            for token, token_type in zip(self.tokens, self.types, strict=True)
        ]

    def _decode_token(self, token: str, token_type: int) -> bytes:
        """Return the bytes of text that `token` represents, which are empty for a control or unused token."""
        if token_type == TokenType.BYTE and not self.split:
            if not BYTE_TOKEN_PATTERN.fullmatch(token):
                raise ModelError(f"the byte token {token[:40]!r} is not of the form <0xNN>")
            return bytes.fromhex(token[3:5])
        if token_type not in (TokenType.NORMAL, TokenType.USER_DEFINED):
            return b""
        if not self.split:
            return token.replace("▁", " ").encode()
        if token_type == TokenType.NORMAL and BYTE_BY_CHARACTER.keys() >= set(token):
            return bytes(map(BYTE_BY_CHARACTER.__getitem__, token))
        return token.encode()

    def _select_byte_level_tokens(self, types: list[int]) -> tuple[dict[str, int], list[tuple[str, str]]]:
        """Return (token ids, merges) for the text tokens that are written in the byte-level alphabet.

        A text token is one whose entry in `types` is normal or user-defined. A merge is included if both its
        inputs and its result are.
        """
        token_ids = {
            token: i
            for i, token in enumerate(self.tokens)
            if types[i] in (TokenType.NORMAL, TokenType.USER_DEFINED)
            and BYTE_BY_CHARACTER.keys() >= set(token)
        }
        all_tokens, merges = set(self.tokens), []
        for merge in self.merges:
            left, _, right = merge.partition(" ")
            if left in token_ids and right in token_ids and left + right in token_ids:
                merges.append((left, right))
            elif not all_tokens >= {left, right, left + right}:
                raise ModelError(f"the merge {merge[:40]!r} refers to a token that is not in the vocabulary")
        return token_ids, merges

    def _serialize_bpe(self, types: list[int]) -> dict[str, bytes]:
        """Return the SentencePiece model and the JSON arguments of `ByteLevelEncoder`, keyed by array name.

        Tokens that no text can produce, given their `types` and the merges, become control tokens there.
        """
        added_ids = {token: i for i, token in enumerate(self.tokens) if types[i] == TokenType.USER_DEFINED}
        token_ids, merges = self._select_byte_level_tokens(types)
        scores = _compute_merge_scores(token_ids, merges)
        sentencepiece_model = _serialize_sentencepiece(
            [token if token in token_ids else f"<unused {i}>" for i, token in enumerate(self.tokens)]
            + ["<no token>"],
            [scores.get(token, 0) for token in self.tokens] + [0],
            [TokenType.NORMAL if token in scores else TokenType.CONTROL for token in self.tokens]
            + [TokenType.UNKNOWN],
        )
        characters = sorted(BYTE_BY_CHARACTER, key=BYTE_BY_CHARACTER.__getitem__)
        alphabet = [character if character in token_ids else "" for character in characters]
        arguments = PRE_TOKENIZERS[self.split]._asdict() | {"alphabet": alphabet, "added": added_ids}
        return {"tokenizer.spm": sentencepiece_model, "tokenizer.bpe": json.dumps(arguments).encode()}


def _compute_merge_scores(token_ids: dict[str, int], merges: list[tuple[str, str]]) -> dict[str, float]:
    """Return the SentencePiece scores that reproduce BPE with `merges`, for the reachable `token_ids`.

    A token's score is the negated rank of its merge. SentencePiece merges any two adjacent tokens whose
    concatenation is a token, whereas BPE merges only listed pairs. The results are still equal, because two
    adjacent tokens form in the same way with or without surrounding text. So if BPE encodes a token's own
    text as that token, the adjacent tokens are its listed pair. Otherwise no text produces the token: it is
    unreachable, and gets no score.
    """
    ranks = {left + right: rank for rank, (left, right) in reversed(list(enumerate(merges)))}
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE(token_ids, merges)).compile()
    return {token: -ranks.get(token, 0) for token, i in token_ids.items() if bpe.encode(token).ids == [i]}


def _serialize_sentencepiece(tokens: list[str], scores: list[float], types: Sequence[int]) -> bytes:
    """Return a serialized SentencePiece BPE model of `tokens`, with the given `scores` and `types`.

    The model does not normalize text or add a leading space; `Tokenizer` adds the space.
    """
    model = ModelProto()
    model.trainer_spec.model_type = TrainerSpec.BPE
    model.trainer_spec.byte_fallback = TokenType.BYTE in types
    model.normalizer_spec.add_dummy_prefix = False
    model.normalizer_spec.remove_extra_whitespaces = False
    for token, score, token_type in zip(tokens, scores, types, strict=True):
        model.pieces.add(piece=token, score=score, type=int(token_type))  # GGUF uses the same type codes
    return bytes(model.SerializeToString())
