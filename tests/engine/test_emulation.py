"""Each kernel against a numpy forward pass that emulates its integer arithmetic.

Against the float reference, quantization noise of up to 10% could hide a defect. The emulation quantizes at
the same points as the kernel, so the two differ only by float32 rounding. In up to a quarter of the rows,
that changes a quantized activation by 1, so the tests bound the median of the rows' errors, not the maximum.
"""

from functools import partial

import gguf
import numpy as np
import pytest

from predictor.engine import kernels
from tests.reference import FloatLlama, compute_causal_softmax

BLOCK_SIZE = 32
QUANTIZED_NORM = 32_000
PROMPT_COUNT, PROMPT_LENGTH = 16, 6  # short prompts, because one such change affects all later rows
MAX_MEDIAN_ERROR = 1e-5  # measured: at most 4e-7, and over 2e-2 with another quantizer


def quantize_absmax(blocks):
    """Return (integers, scales) for `blocks`, [..., BLOCK_SIZE], as every kernel but AVX2 quantizes them."""
    scales = np.maximum(np.abs(blocks).max(axis=-1, keepdims=True), 1e-30) / 127
    return np.rint(blocks / scales), np.broadcast_to(scales, blocks.shape)


def quantize_for_int16(blocks, max_pair_norm=127, max_group_norm=250, max_factor=2**14):
    """Return (integers, scales) for `blocks`, [..., BLOCK_SIZE], as the AVX2 kernel quantizes them.

    Each accumulator's scale bounds the L1 norm of each of its pairs by `max_pair_norm`, and that of all its
    16 activations by `max_group_norm`. It is rounded up to a multiple of the larger scale / `max_factor`.
    """
    pair_norms = np.abs(blocks).reshape(*blocks.shape[:-1], 8, 2, 2).sum(axis=-1)  # [..., step, accumulator]
    scales = np.maximum(pair_norms.max(axis=-2) / max_pair_norm, pair_norms.sum(axis=-2) / max_group_norm)
    unit = np.maximum(scales.max(axis=-1, keepdims=True), 1e-25) / max_factor
    scales = np.tile((np.rint(scales / unit + 1) * unit).repeat(2, axis=-1), 8)
    return np.rint(blocks / scales), scales


def quantize_heads(heads):
    """Return (int64 integers, scales) for `heads`, [positions, heads, head_dim], scaled to QUANTIZED_NORM."""
    scales = np.linalg.norm(heads.astype(np.float64), axis=-1) / QUANTIZED_NORM
    return np.rint(heads / scales[..., None]).astype(np.int64), scales.T


def split_into_blocks(matrix):
    padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % BLOCK_SIZE)])
    return padded.reshape(len(matrix), -1, BLOCK_SIZE)


class QuantizedLlama(FloatLlama):
    """A forward pass with integer matmuls, whose activations `quantize` rounds, and int16 attention."""

    def __init__(self, gguf_path, quantize):
        super().__init__(gguf_path)
        self.quantize = quantize

    def read_q8_0(self, name):
        """Return the matrix `name` as weights [outputs, blocks, BLOCK_SIZE] and scales [outputs, blocks]."""
        data, q8_0 = self.tensors[name].data, gguf.GGMLQuantizationType.Q8_0
        if self.tensors[name].tensor_type != q8_0:
            data = gguf.quantize(split_into_blocks(data), q8_0)
        blocks = data.reshape(len(data), -1, 2 + BLOCK_SIZE)
        return blocks[..., 2:].view(np.int8), blocks[..., :2].copy().view(np.float16)[..., 0]

    def read_weight(self, name):
        if name != "token_embd":
            return super().read_weight(name)
        weights, scales = self.read_q8_0(name)
        embedding = (weights * scales[..., None].astype(np.float32)).reshape(len(weights), -1)
        return embedding[:, : self.get_setting("embedding_length")]

    def apply_linear(self, x, name):
        weights, weight_scales = self.read_q8_0(name)
        inputs, input_scales = self.quantize(split_into_blocks(x.astype(np.float64)))
        output = np.zeros((len(x), len(weights)))
        for accumulator in range(2):  # each takes alternate pairs of a block, which all have one scale
            columns = np.flatnonzero(np.arange(BLOCK_SIZE) // 2 % 2 == accumulator)
            dots = np.einsum("rbi,obi->rob", inputs[..., columns].astype(np.int64), weights[..., columns])
            output += (dots * input_scales[:, None, :, columns[0]] * weight_scales).sum(axis=-1)
        return output.astype(np.float32)

    def compute_attention(self, queries, keys, values):
        queries, query_scales = quantize_heads(queries)
        keys, key_scales = quantize_heads(keys)
        values, value_scales = quantize_heads(values)
        scores = np.einsum("qhd,khd->hqk", queries, keys) * query_scales[:, :, None] * key_scales[:, None]
        weights = compute_causal_softmax(scores / queries.shape[-1] ** 0.5) * value_scales[:, None]
        weight_scales = weights.sum(axis=-1, keepdims=True) / QUANTIZED_NORM
        sums = np.einsum("hqk,khd->hqd", np.rint(weights / weight_scales).astype(np.int64), values)
        return (sums * weight_scales).transpose(1, 0, 2).astype(np.float32)


def measure_errors(model, quantize):
    """Return the relative error of each row of `model`'s logits, against an emulation with `quantize`."""
    emulation, errors = QuantizedLlama(model.path, quantize), []
    prompts = np.random.default_rng(0).integers(model.shape.vocab, size=(PROMPT_COUNT, PROMPT_LENGTH))
    for tokens in prompts.tolist():
        actual = np.array(model.context().process_chunks(tokens[: end + 1] for end in range(len(tokens))))
        expected = emulation.compute_logits(tokens)
        errors.extend(np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1))
    return np.array(errors)


def test_logits_match_the_integer_emulation(load_tiny_model, shape, kernel):
    quantize = quantize_for_int16 if kernel == "avx2" else quantize_absmax
    errors = measure_errors(load_tiny_model(shape, kernel=kernel), quantize)
    assert np.median(errors) < MAX_MEDIAN_ERROR


@pytest.mark.skipif("avx2" not in kernels.list_available_kernels(), reason="needs the AVX2 kernel")
@pytest.mark.parametrize(
    "quantize",
    [
        pytest.param(quantize_absmax, id="absmax"),
        pytest.param(partial(quantize_for_int16, max_pair_norm=126), id="max_pair_norm"),
        pytest.param(partial(quantize_for_int16, max_group_norm=249), id="max_group_norm"),
        pytest.param(partial(quantize_for_int16, max_factor=2**13), id="max_factor"),
    ],
)
def test_avx2_logits_do_not_match_an_emulation_with_another_quantizer(load_tiny_model, quantize):
    errors = measure_errors(load_tiny_model(kernel="avx2"), quantize)
    assert np.median(errors) > 1000 * MAX_MEDIAN_ERROR
