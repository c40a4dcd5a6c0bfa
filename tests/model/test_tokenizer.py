import json
from random import Random

import numpy as np
import pytest
import sentencepiece
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from predictor.errors import InputError
from predictor.model.checkpoint import Checkpoint
from predictor.model.tokenizer import Tokenizer
from predictor.model.vocabulary import BYTE_BY_CHARACTER, PRE_TOKENIZERS, Vocabulary
from tests.model.huggingface_files import write_bpe_json
from tests.tiny import SENTENCES, build_vocabulary_metadata, train_sentencepiece, write_tiny

TEXTS = [*SENTENCES, "  two  spaces\n\n\tand 2041 more ", "naïve 水 🙂", " ", ""]


def load_tokenizer(directory, **options):
    return Tokenizer(Checkpoint(write_tiny(directory / "m.gguf", **options)).build_tokenizer_arrays())


@pytest.fixture(scope="module", params=["bpe", "spm"])
def tokenizer(request, tmp_path_factory):
    return load_tokenizer(tmp_path_factory.mktemp("tiny"), tokenizer=request.param)


def test_bpe_matches_the_tokenizers_library_on_tokenizer_json(tmp_path):
    write_bpe_json(tmp_path)
    reference = tokenizers.Tokenizer.from_file(tmp_path / "tokenizer.json").compile()
    assert list(map(load_tokenizer(tmp_path).encode, TEXTS)) == [reference.encode(text).ids for text in TEXTS]


@pytest.mark.parametrize("name", ["smollm", "llama-bpe", "tekken", "default"])
@pytest.mark.parametrize("seed", range(3))
def test_random_merges_match_the_tokenizers_library(name, seed):
    """Random merges include unreachable ones, which SentencePiece must not apply."""
    rng = Random(seed)
    tokens, merges = list(BYTE_BY_CHARACTER), []
    while len(merges) < 150:
        pair = tuple(rng.choices([*"abĠ", *(token for token in tokens[256:] if len(token) < 4)], k=2))
        if "".join(pair) not in tokens:
            tokens.append("".join(pair))
            merges.append(pair)
    vocabulary = Vocabulary(tokens, [1] * len(tokens), 0, 0, name, list(map(" ".join, merges)))
    tokenizer = Tokenizer(vocabulary.build_arrays())
    reference = tokenizers.Tokenizer.from_str(json.dumps(vocabulary.to_tokenizer_json())).compile()
    for _ in range(300):
        text = "".join(rng.choices("aaaaaaaabbbbbbbb    \n\t\x00\x1c\x85\xa0'sS127.$é水🙂", k=30))
        assert tokenizer.encode(text) == reference.encode(text).ids


def test_sentencepiece_matches_the_trained_model(tmp_path):
    reference = sentencepiece.SentencePieceProcessor(model_proto=train_sentencepiece())
    assert list(map(load_tokenizer(tmp_path, tokenizer="spm").encode, TEXTS)) == reference.encode(TEXTS)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="▁")))
def test_encode_and_decode_round_trip(tokenizer, text):
    assert tokenizer.decode(tokenizer.encode(text)) == text
    pieces = tokenizer.get_pieces()
    assert b"".join(pieces[token] for token in tokenizer.encode_continuation(text)) == text.encode()


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_every_pre_tokenizer_round_trips(tmp_path, name):
    tokenizer = load_tokenizer(tmp_path, layers=1, metadata={"tokenizer.ggml.pre": name})
    assert [tokenizer.decode(tokenizer.encode(text)) for text in TEXTS] == TEXTS


def test_control_token_names_are_encoded_as_text(tokenizer):
    text = "<s></s><unk><0x41> <|endoftext|><|im_start|>"
    assert tokenizer.decode(tokenizer.encode(text)) == text
    assert tokenizer.get_pieces()[tokenizer.bos] == b""


def test_added_words_are_matched_but_added_markup_is_not(tmp_path):
    metadata = build_vocabulary_metadata("bpe")
    metadata["tokenizer.ggml.tokens"] = [
        "<|endoftext|>",
        "<think>",
        *metadata["tokenizer.ggml.tokens"][2:],
        "é é",
    ]
    metadata["tokenizer.ggml.token_type"] = [3, 4, *metadata["tokenizer.ggml.token_type"][2:], 4]
    token_count = len(metadata["tokenizer.ggml.tokens"])
    tensors = {"token_embd.weight": np.ones((token_count + 3, 64))}
    tokenizer = load_tokenizer(tmp_path, metadata=metadata | {"llama.vocab_size": None}, tensors=tensors)
    assert tokenizer.encode("é é") == [token_count - 1]
    assert 1 not in tokenizer.encode("<think>")
    assert tokenizer.get_pieces()[token_count - 1 :] == ["é é".encode(), b"", b"", b""]


def test_surrogates_are_combined_or_replaced(tokenizer):
    assert tokenizer.decode(tokenizer.encode("a\ud83d b\ud83d\ude42 \udc00")) == "a� b🙂 �"


@pytest.mark.parametrize("repeated_text", [" ", "a", "\n ", "7"])
def test_a_very_long_repetition_round_trips(tokenizer, repeated_text):
    text = repeated_text * 200_000 + "x"
    assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize("tokens", [[-1], [100_000], [1 << 70], [1.0], "text", None])
def test_decode_rejects_invalid_tokens(tokenizer, tokens):
    with pytest.raises(InputError):
        tokenizer.decode(tokens)


def test_encode_rejects_bytes(tokenizer):
    with pytest.raises(InputError):
        tokenizer.encode(b"water")
