"""Validate a Llama-architecture model in a GGUF file, and read its weights as block-quantized int8."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType as TensorType
from gguf import dequantize, quantize

from predictor.cache import Arrays
from predictor.errors import ModelError
from predictor.model.gguf_reader import (
    MAX_TENSOR_NAME_CHARACTERS,
    Metadata,
    Tensor,
    add_path_to_errors,
    read_gguf,
)
from predictor.model.shape import DEFAULT_CONTEXT_LENGTH, Shape
from predictor.model.tokenizer_files import read_tokenizer
from predictor.model.vocabulary import Vocabulary

BLOCK_SIZE = 32  # number of weights that share one scale in Q8_0 and Q4_0
CHUNK_ROW_COUNT = 1024  # rows converted at a time, which bounds the float32 values in memory
MAX_HEAD_DIM = 256
MAX_ROPE_FREQUENCY_RADIANS = 1e3  # per position

logger = logging.getLogger(__name__)


class Checkpoint:
    """A model's hyperparameters, weights and vocabulary, read from the GGUF file at `path`.

    The constructor validates the metadata and every tensor's shape. A tensor's values are validated when
    they are read. Either raises `ModelError`.

    Attributes:
        shape: The model's dimensions.
        tied: Whether the output projection is the token embedding matrix.
        frequencies: The scaled RoPE frequencies in radians per position, as float32 [head_dim / 2].
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._has_logged_conversion = False
        with add_path_to_errors(path):
            self._metadata, self._tensors = read_gguf(path)
            _reject_unsupported_features(self._metadata)
            self.shape = _read_shape(self._metadata, self._tensors)
            self.tied = "output" not in self._tensors
            shapes = {name: tensor.shape for name, tensor in self._tensors.items() if name != "rope_freqs"}
            check_tensor_shapes(shapes, self.shape, tied=self.tied)
            self.frequencies = self._read_rope_frequencies()

    def read_matrix(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix `name` as (weights, scales), quantizing it to Q8_0 unless it is Q8_0 or Q4_0.

        The weights are int8 [outputs, blocks, 32] from -127 to 127, and the scales float16 [outputs, blocks].
        """
        tensor = self._tensors[name]
        with add_path_to_errors(self.path):
            is_native = tensor.type in (TensorType.Q8_0, TensorType.Q4_0)
            data = tensor.data if is_native else self._quantize_to_q8_0(name)
            # Each block is a two-byte scale followed by the weights.
            blocks = data.reshape(len(data), -(-tensor.shape[1] // BLOCK_SIZE), -1)
            scales, packed = blocks[..., :2].copy().view(np.float16)[..., 0], blocks[..., 2:]
            check_finite(name, scales)
        if tensor.type == TensorType.Q4_0:
            return np.concatenate([packed & 15, packed >> 4], axis=-1).view(np.int8) - 8, scales
        # Quantizers never write -128. It is clamped because some kernels negate weights, and it overflows.
        return np.maximum(packed.view(np.int8), -127), scales

    def read_vector(self, name: str) -> np.ndarray:
        """Return the one-dimensional tensor `name` as float32."""
        with add_path_to_errors(self.path):
            return self._dequantize(name)

    def build_tokenizer_arrays(self) -> Arrays:
        """Return the arrays that `Tokenizer` is constructed from.

        The vocabulary comes from the GGUF metadata or, if it has none, from the adjacent tokenizer files.
        """
        with add_path_to_errors(self.path):
            if "tokenizer.ggml.tokens" in self._metadata.values:
                vocabulary = Vocabulary.from_metadata(self._metadata)
            else:
                vocabulary = read_tokenizer(self.path.parent)
            return vocabulary.pad_to_size(self.shape.vocab).build_arrays()

    def _read_rope_frequencies(self) -> np.ndarray:
        metadata, head_dim = self._metadata, self.shape.head_dim
        metadata.check_supported("llama.rope.dimension_count", head_dim, feature="partial rotary embedding")
        metadata.check_supported("llama.attention.value_length", head_dim, feature="value head size")
        base = metadata.get_positive_float("llama.rope.freq_base", 10_000.0)
        frequencies = compute_rope_frequencies(base, head_dim)
        if "rope_freqs" in self._tensors:  # Llama 3's scaling, stored as one divisor per frequency
            if (shape := self._tensors["rope_freqs"].shape) != frequencies.shape:
                raise ModelError(f"tensor rope_freqs has shape {shape}, but must have {frequencies.shape}")
            if ((divisors := self._dequantize("rope_freqs")) <= 0).any():
                raise ModelError("tensor rope_freqs contains a factor that is not positive")
            frequencies /= divisors
        if frequencies.max() > MAX_ROPE_FREQUENCY_RADIANS:
            raise ModelError(f"a RoPE frequency exceeds {MAX_ROPE_FREQUENCY_RADIANS:g} radians per position")
        return frequencies.astype(np.float32)

    def _dequantize(self, name: str, rows: slice = slice(None)) -> np.ndarray:
        """Return the given `rows` of tensor `name` as float32, checking that every value is finite."""
        tensor = self._tensors[name]
        try:
            with np.errstate(all="ignore"):
                values = np.array(dequantize(tensor.data[rows], tensor.type), np.float32)
        except NotImplementedError:
            raise ModelError(f"unsupported type {tensor.type.name} of tensor {name}") from None
        check_finite(name, values)
        return values

    def _quantize_to_q8_0(self, name: str) -> np.ndarray:
        """Return the matrix `name` as Q8_0 bytes, with each row zero-padded to a whole number of blocks."""
        tensor = self._tensors[name]
        row_count, column_count = tensor.shape
        padding = ((0, 0), (0, -column_count % BLOCK_SIZE))
        chunks = []
        for start in range(0, row_count, CHUNK_ROW_COUNT):
            values = self._dequantize(name, slice(start, start + CHUNK_ROW_COUNT))
            with np.errstate(all="ignore"):  # `read_matrix` rejects a scale that overflows
                chunks.append(quantize(np.pad(values, padding), TensorType.Q8_0))
        if not self._has_logged_conversion:
            self._has_logged_conversion = True
            logger.warning("Converting the %s weights of %s to Q8_0, once.", tensor.type.name, self.path.name)
        return np.concatenate(chunks)


def iter_tensor_shapes(shape: Shape, *, tied: bool) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield (GGUF name, tensor shape) for every tensor of a model with the dimensions in `shape`.

    Names omit the ".weight" suffix, and a matrix's shape is (outputs, inputs). A `tied` model has no separate
    output projection.
    """
    query_dim, kv_dim = shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim
    yield "token_embd", (shape.vocab, shape.dim)
    for layer in range(shape.layers):
        yield f"blk.{layer}.attn_norm", (shape.dim,)
        yield f"blk.{layer}.attn_q", (query_dim, shape.dim)
        yield f"blk.{layer}.attn_k", (kv_dim, shape.dim)
        yield f"blk.{layer}.attn_v", (kv_dim, shape.dim)
        yield f"blk.{layer}.attn_output", (shape.dim, query_dim)
        yield f"blk.{layer}.ffn_norm", (shape.dim,)
        yield f"blk.{layer}.ffn_gate", (shape.hidden, shape.dim)
        yield f"blk.{layer}.ffn_up", (shape.hidden, shape.dim)
        yield f"blk.{layer}.ffn_down", (shape.dim, shape.hidden)
    yield "output_norm", (shape.dim,)
    if not tied:
        yield "output", (shape.vocab, shape.dim)


def check_tensor_shapes(actual_shapes: Mapping[str, tuple[int, ...]], shape: Shape, *, tied: bool) -> None:
    """Raise `ModelError` unless `actual_shapes`, by tensor name, are exactly those that `shape` implies.

    An extra tensor is an error too, because ignoring it would give incorrect logits.
    """
    if shape.heads % shape.kv_heads:
        raise ModelError(f"{shape.heads} query heads cannot share {shape.kv_heads} key-value heads evenly")
    if shape.head_dim % 2 or shape.head_dim > MAX_HEAD_DIM:
        raise ModelError(
            f"unsupported head size {shape.head_dim}: it must be even and at most {MAX_HEAD_DIM}"
        )
    remaining = dict(actual_shapes)
    for name, expected in iter_tensor_shapes(shape, tied=tied):
        if name not in remaining:
            raise ModelError(f"tensor {name} is missing")
        if (actual := remaining.pop(name)) != expected:
            raise ModelError(f"tensor {name} has shape {actual}, but the hyperparameters imply {expected}")
    if remaining:
        name = min(remaining)
        feature = "biases" if name.endswith(".bias") else "tensor"
        raise ModelError(f"unsupported {feature}: {name[:MAX_TENSOR_NAME_CHARACTERS]!r}")


def check_finite(name: str, values: np.ndarray) -> None:
    """Raise a `ModelError` that names tensor `name` if `values` contains an infinity or a NaN."""
    if not np.isfinite(values).all():
        raise ModelError(f"tensor {name} contains weights that are not finite or are too large")


def compute_rope_frequencies(base: float, head_dim: int) -> np.ndarray:
    """Return the unscaled RoPE frequencies `base ** (-2i / head_dim)`, as float64 radians per position."""
    return base ** (-np.arange(0, head_dim, 2) / head_dim)


def _reject_unsupported_features(metadata: Metadata) -> None:
    metadata.check_supported("general.architecture", "llama", feature="architecture", required=True)
    metadata.check_supported("split.count", 0, 1, feature="split GGUF (merge it with llama-gguf-split)")
    metadata.check_supported("llama.expert_count", 0, feature="experts")
    metadata.check_supported("llama.attention.causal", True, feature="attention")
    metadata.check_supported("llama.attention.scale", 0, feature="attention")
    metadata.check_supported("llama.rope.scaling.type", "none", "linear", feature="RoPE scaling")
    metadata.check_supported("llama.rope.scaling.attn_factor", 1, feature="RoPE scaling")
    if metadata.values.get("llama.rope.scaling.type") != "none":
        for key in ("llama.rope.scaling.factor", "llama.rope.scale_linear"):
            metadata.check_supported(key, 0, 1, feature="linear RoPE scaling")


def _read_shape(metadata: Metadata, tensors: dict[str, Tensor]) -> Shape:
    """Return the dimensions in `metadata`, inferring from `tensors` those that Switchify's bundles omit."""

    def get_row_count(name: str) -> int:
        if name not in tensors:
            raise ModelError(f"tensor {name} is missing")
        return tensors[name].shape[0]

    dim = metadata.get_count("llama.embedding_length")
    head_count = metadata.get_count("llama.attention.head_count")
    context_length = metadata.get_count("llama.context_length", DEFAULT_CONTEXT_LENGTH)
    sliding_window = metadata.get("llama.attention.sliding_window", int, 0)
    if 0 < sliding_window < context_length:  # within one window, sliding-window attention is full attention
        context_length = sliding_window
    return Shape(
        layers=metadata.get_count("llama.block_count"),
        dim=dim,
        hidden=metadata.get_count("llama.feed_forward_length", get_row_count("blk.0.ffn_up")),
        heads=head_count,
        kv_heads=metadata.get_count("llama.attention.head_count_kv", head_count),
        head_dim=metadata.get_count("llama.attention.key_length", dim // head_count),
        vocab=metadata.get_count("llama.vocab_size", get_row_count("token_embd")),
        context_length=context_length,
        norm_eps=metadata.get_positive_float("llama.attention.layer_norm_rms_epsilon"),
    )
