import struct

import gguf
import numpy as np
import pytest

from predictor.errors import ModelError
from predictor.model.checkpoint import Checkpoint, iter_tensor_shapes
from predictor.model.shape import Shape
from predictor.model.tokenizer import Tokenizer
from tests.model.huggingface_files import write_bpe_json
from tests.tiny import SENTENCES, build_vocabulary_metadata, train_bpe, write_tiny

TOKENS, MERGES = train_bpe()


def read_actual_matrix(checkpoint, name):
    """Return the matrix `name` as float32, as read by `checkpoint`."""
    weights, scales = checkpoint.read_matrix(name)
    assert (weights.dtype, scales.dtype, weights.shape) == (np.int8, np.float16, (*scales.shape, 32))
    return (weights * scales.astype(np.float32)[..., None]).reshape(len(weights), -1)


def read_expected_matrix(path, name):
    """Return the matrix `name` in the file at `path` as float32, as read by the gguf package."""
    (tensor,) = (tensor for tensor in gguf.GGUFReader(path).tensors if tensor.name == f"{name}.weight")
    return gguf.dequantize(tensor.data, tensor.tensor_type)


def read_entire_checkpoint(path):
    checkpoint = Checkpoint(path)
    for name, shape in iter_tensor_shapes(checkpoint.shape, tied=checkpoint.tied):
        read_tensor = checkpoint.read_matrix if len(shape) == 2 else checkpoint.read_vector
        read_tensor(name)
    return checkpoint.build_tokenizer_arrays()


def test_shape_is_read_from_metadata(tmp_path):
    checkpoint = Checkpoint(write_tiny(tmp_path / "m.gguf", layers=3, head_dim=24, tied=False))
    assert checkpoint.shape == Shape(3, 64, 96, 4, 2, 24, len(TOKENS), 2048, pytest.approx(1e-5))
    assert not checkpoint.tied


@pytest.mark.parametrize("quant", ["Q8_0", "Q4_0"])
def test_q8_0_and_q4_0_are_read_losslessly_with_no_warning(tmp_path, caplog, quant):
    path = write_tiny(tmp_path / "m.gguf", quant=quant)
    for name in ("token_embd", "blk.1.ffn_down"):
        np.testing.assert_array_equal(
            read_actual_matrix(Checkpoint(path), name), read_expected_matrix(path, name)
        )
    assert not caplog.records


@pytest.mark.parametrize("quant", ["F32", "F16", "BF16", "Q4_1", "Q5_0", "Q5_1"])
def test_other_types_are_quantized_with_one_warning(tmp_path, caplog, quant):
    path = write_tiny(tmp_path / "m.gguf", quant=quant)
    checkpoint = Checkpoint(path)
    for name in ("token_embd", "blk.1.ffn_down"):
        expected = read_expected_matrix(path, name)
        np.testing.assert_allclose(
            read_actual_matrix(checkpoint, name), expected, atol=np.abs(expected).max() / 200
        )
    assert [quant in record.message for record in caplog.records] == [True]


def test_a_partial_block_is_zero_padded(tmp_path):
    path = write_tiny(tmp_path / "m.gguf", quant="F32", dim=40, hidden=50)
    values = read_actual_matrix(Checkpoint(path), "blk.0.ffn_down")
    assert values.shape == (40, 64)
    assert not values[:, 50:].any()
    np.testing.assert_allclose(values[:, :50], read_expected_matrix(path, "blk.0.ffn_down"), atol=0.005)


def test_rope_scaling_divides_the_frequencies(tmp_path):
    unscaled = Checkpoint(write_tiny(tmp_path / "a.gguf")).frequencies
    scaled = Checkpoint(write_tiny(tmp_path / "b.gguf", rope_scaling=True)).frequencies
    np.testing.assert_allclose(unscaled, 10 ** (-np.arange(8) / 2), rtol=1e-6)
    np.testing.assert_allclose(unscaled / scaled, np.arange(1, 9), rtol=1e-6)


def test_missing_bundle_metadata_is_inferred_from_tensors_and_tokenizer_json(tmp_path):
    complete = Checkpoint(write_tiny(tmp_path / "complete.gguf"))
    omitted_keys = ["context_length", "vocab_size", "feed_forward_length", "attention.key_length"]
    metadata = dict.fromkeys([*build_vocabulary_metadata("bpe"), *(f"llama.{key}" for key in omitted_keys)])
    bundled = Checkpoint(write_tiny(tmp_path / "model.gguf", metadata=metadata))
    with pytest.raises(ModelError, match=r"tokenizer\.json"):
        bundled.build_tokenizer_arrays()
    write_bpe_json(tmp_path)
    actual = Tokenizer(bundled.build_tokenizer_arrays())
    expected = Tokenizer(complete.build_tokenizer_arrays())
    assert bundled.shape == complete.shape
    assert (actual.bos, actual.get_pieces()) == (expected.bos, expected.get_pieces())
    assert list(map(actual.encode, SENTENCES)) == list(map(expected.encode, SENTENCES))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("general.architecture", "gemma", "architecture.*gemma"),
        ("llama.expert_count", 8, "experts"),
        ("llama.rope.scaling.type", "yarn", "RoPE scaling.*yarn"),
        ("llama.rope.scaling.factor", 4.0, "linear RoPE scaling"),
        ("llama.rope.dimension_count", 8, "partial rotary"),
        ("llama.rope.freq_base", float("nan"), "freq_base"),
        ("llama.attention.head_count_kv", 3, "cannot share"),
        ("llama.attention.head_count", 0, "head_count"),
        ("llama.attention.head_count", "four", "head_count"),
        ("llama.attention.layer_norm_rms_epsilon", None, "epsilon is missing"),
        ("llama.block_count", 1, "blk.1"),
        ("llama.block_count", 4_000_000, "blk.2.attn_norm is missing"),
        ("llama.embedding_length", 4_000_000_000, "out of range"),
        ("llama.vocab_size", 999, "token_embd has shape"),
        ("split.count", 2, "split GGUF"),
        ("tokenizer.ggml.model", "bert", "tokenizer.*bert"),
        ("tokenizer.ggml.pre", "viking", "pre-tokenizer.*viking"),
        ("tokenizer.ggml.pre", None, "pre-tokenizer"),
        ("tokenizer.ggml.bos_token_id", len(TOKENS), "outside the vocabulary"),
        ("tokenizer.ggml.token_type", [1, 1], "differ in length"),
        ("tokenizer.ggml.tokens", [*TOKENS[:-1], TOKENS[5]], "duplicate token"),
        ("tokenizer.ggml.merges", [*MERGES, "no such"], "merge 'no such'"),
    ],
)
def test_unsupported_or_invalid_metadata_is_rejected_by_name(tmp_path, key, value, message):
    with pytest.raises(ModelError, match=rf"m\.gguf: .*{message}"):
        read_entire_checkpoint(write_tiny(tmp_path / "m.gguf", metadata={key: value}))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("blk.0.attn_q.bias", np.zeros(64), "biases"),
        ("blk.0.attn_q_norm.weight", np.ones(16), "attn_q_norm"),
        ("blk.1.ffn_up.weight", None, "ffn_up is missing"),
        ("blk.1.attn_k.weight", np.ones((64, 64)), "attn_k has shape"),
        ("blk.1.attn_k.weight", np.full((32, 64), np.nan), "not finite"),
        ("blk.1.attn_k.weight", np.full((32, 64), 1e30), "too large"),
        ("output_norm.weight", np.full(64, np.inf), "not finite"),
        ("rope_freqs.weight", np.zeros(8), "rope_freqs"),
        ("rope_freqs.weight", np.ones(9), "rope_freqs"),
    ],
)
def test_unsupported_or_invalid_tensors_are_rejected_by_name(tmp_path, name, values, message):
    with pytest.raises(ModelError, match=message):
        read_entire_checkpoint(write_tiny(tmp_path / "m.gguf", quant="F32", tensors={name: values}))


def test_truncated_corrupt_and_non_gguf_files_are_rejected(tmp_path):
    original = write_tiny(tmp_path / "m.gguf").read_bytes()
    huge_count = struct.pack("<Q", 1 << 60)
    cases = [(original[:size], "truncated") for size in (4, 20, 3000, len(original) // 2, len(original) - 1)]
    cases += [
        (b"", "not a GGUF"),
        (b"<!doctype html>", "not a GGUF"),
        (b"GGUF\0\0\0\3" + original[8:], "version"),
    ]
    cases += [(original[:offset] + huge_count + original[offset + 8 :], "corrupt") for offset in (8, 16, 24)]
    for i, (data, message) in enumerate(cases):
        (tmp_path / f"{i}.gguf").write_bytes(data)
        with pytest.raises(ModelError, match=message):
            Checkpoint(tmp_path / f"{i}.gguf")
