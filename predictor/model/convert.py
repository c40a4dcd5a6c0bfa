"""Convert a Hugging Face model directory to a standard Q8_0 GGUF file, one tensor at a time."""

import math
import re
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gguf import (
    GGML_QUANT_VERSION,
    GGUFWriter,
    LlamaFileType,
    dequantize,
    quant_shape_to_byte_shape,
    quantize,
)
from gguf import GGMLQuantizationType as TensorType
from safetensors import SafetensorError, safe_open
from tqdm import tqdm

from predictor.errors import ModelError
from predictor.model.checkpoint import (
    BLOCK_SIZE,
    CHUNK_ROW_COUNT,
    check_finite,
    check_tensor_shapes,
    compute_rope_frequencies,
    iter_tensor_shapes,
)
from predictor.model.gguf_reader import MAX_TENSOR_NAME_CHARACTERS, Metadata, add_path_to_errors
from predictor.model.shape import DEFAULT_CONTEXT_LENGTH, Shape
from predictor.model.tokenizer_files import read_tokenizer

# Maps each component of a Hugging Face tensor name to its GGUF equivalent.
GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}
HUGGING_FACE_NAME_PATTERN = re.compile("|".join(map(re.escape, GGUF_NAMES)))
DTYPE_BYTES = {"BF16": 2, "F16": 2, "F32": 4}  # the supported safetensors dtypes


@dataclass(frozen=True)
class ModelConfig:
    """The hyperparameters from a model's config.json."""

    shape: Shape
    tied: bool  # whether the output projection is the token embedding matrix
    rope_base: float
    rope_divisors: np.ndarray | None  # float32 [head_dim / 2]: Llama 3's divisor for each RoPE frequency


class SourceTensor(NamedTuple):
    """The location, shape and type of a tensor in a safetensors file."""

    path: Path
    offset: int  # in bytes
    shape: tuple[int, ...]
    type: TensorType

    def read_bytes(self) -> np.ndarray:
        """Return the tensor as raw uint8, because numpy lacks bfloat16, which most checkpoints use."""
        byte_shape = quant_shape_to_byte_shape(self.shape, self.type)
        return np.fromfile(self.path, np.uint8, math.prod(byte_shape), offset=self.offset).reshape(byte_shape)


def convert_model(directory: Path, output_path: Path, matrix_type: TensorType = TensorType.Q8_0) -> None:
    """Convert the Hugging Face model in `directory` to a GGUF file at `output_path`.

    Matrices are stored as `matrix_type`: Q8_0, or F32 for an unquantized reference model. Vectors, and
    matrices whose width is not a multiple of `BLOCK_SIZE`, are always F32.

    Raises:
        ModelError: The model's files are missing or corrupt, or it uses an unsupported feature.
    """
    with add_path_to_errors(directory), ExitStack() as stack:
        config = read_config(directory)
        sources = _find_source_tensors(directory)
        if config.tied:
            sources.pop("output", None)
        source_shapes = {name: source.shape for name, source in sources.items()}
        check_tensor_shapes(source_shapes, config.shape, tied=config.tied)
        vocabulary = read_tokenizer(directory).pad_to_size(config.shape.vocab)
        vocabulary.build_arrays()  # validates it now, so that no GGUF is cached that would fail to load

        writer = stack.enter_context(closing(GGUFWriter(output_path, "llama")))
        is_quantized = matrix_type == TensorType.Q8_0
        writer.add_file_type(LlamaFileType.MOSTLY_Q8_0 if is_quantized else LlamaFileType.ALL_F32)
        _add_hyperparameters(writer, config)
        vocabulary.write_metadata(writer)
        output_types = {}
        for name, shape in iter_tensor_shapes(config.shape, tied=config.tied):
            output_type = matrix_type if len(shape) == 2 and shape[1] % BLOCK_SIZE == 0 else TensorType.F32
            output_types[name] = output_type
            byte_shape = quant_shape_to_byte_shape(shape, output_type)
            writer.add_tensor_info(
                f"{name}.weight", byte_shape, np.dtype(np.uint8), math.prod(byte_shape), output_type
            )
        if (divisors := config.rope_divisors) is not None:
            writer.add_tensor_info("rope_freqs.weight", divisors.shape, divisors.dtype, divisors.nbytes)

        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name in tqdm(output_types, desc="Converting", unit=" tensors", disable=not sys.stderr):
            data = _convert_tensor(name, sources[name], output_types[name], config.shape.head_dim)
            writer.write_tensor_data(data)
        if divisors is not None:
            writer.write_tensor_data(divisors)


def read_config(directory: Path) -> ModelConfig:
    """Parse config.json in `directory`, raising `ModelError` if it is invalid or the model is unsupported."""
    config = Metadata.from_json_file(directory / "config.json")
    config.check_supported("model_type", "llama", "mistral", feature="architecture", required=True)
    config.check_supported("hidden_act", "silu", "swish", feature="activation")
    config.check_supported("attention_bias", False, feature="biases")
    config.check_supported("mlp_bias", False, feature="biases")
    config.check_supported("num_local_experts", 0, feature="experts")
    config.check_supported("rope_interleaved", False, feature="RoPE layout")
    config.check_supported("quantization_config", feature="quantized safetensors")
    dim, head_count = config.get_count("hidden_size"), config.get_count("num_attention_heads")
    max_positions = config.get_count("max_position_embeddings", DEFAULT_CONTEXT_LENGTH)
    shape = Shape(
        layers=config.get_count("num_hidden_layers"),
        dim=dim,
        hidden=config.get_count("intermediate_size"),
        heads=head_count,
        kv_heads=config.get_count("num_key_value_heads", head_count),
        head_dim=config.get_count("head_dim", dim // head_count),
        vocab=config.get_count("vocab_size"),
        # Within one window, sliding-window attention is full attention.
        context_length=min(max_positions, config.get_count("sliding_window", max_positions)),
        norm_eps=config.get_positive_float("rms_norm_eps", 1e-6),
    )

    # Version 5 of transformers moves all RoPE parameters into "rope_parameters".
    rope = Metadata(
        config.values | config.get("rope_scaling", dict, {}) | config.get("rope_parameters", dict, {})
    )
    rope.check_supported("partial_rotary_factor", 1, feature="partial rotary embedding")
    type_key = "rope_type" if "rope_type" in rope.values else "type"
    rope.check_supported(type_key, "default", "llama3", feature="RoPE scaling")
    base = rope.get_positive_float("rope_theta", 10_000.0)
    is_scaled = rope.get(type_key, str, "") == "llama3"
    divisors = _compute_llama3_divisors(rope, base, shape.head_dim) if is_scaled else None
    return ModelConfig(shape, config.get("tie_word_embeddings", bool, False), base, divisors)


def list_weight_files(directory: Path) -> list[Path]:
    """Return the paths of the shards in the safetensors index in `directory`, or else model.safetensors."""
    index_path = directory / "model.safetensors.index.json"
    if not index_path.exists():
        return [directory / "model.safetensors"]
    shard_names = Metadata.from_json_file(index_path).get("weight_map", dict).values()
    if not all(isinstance(name, str) and Path(name).name == name for name in shard_names):
        raise ModelError(f"{index_path.name} names a shard outside its directory")
    return [directory / name for name in sorted(set(shard_names))]


def _compute_llama3_divisors(rope: Metadata, base: float, head_dim: int) -> np.ndarray:
    """Return the divisor of each RoPE frequency under Llama 3's scaling, whose parameters are in `rope`.

    High frequencies are unchanged, low ones are divided by "factor", and those between are interpolated.
    """
    low, high = rope.get_positive_float("low_freq_factor"), rope.get_positive_float("high_freq_factor")
    if high <= low:
        raise ModelError(f"high_freq_factor ({high}) must exceed low_freq_factor ({low})")
    original_length = rope.get_count("original_max_position_embeddings")
    cycle_counts = original_length * compute_rope_frequencies(base, head_dim) / math.tau
    unscaled_weight = np.clip((cycle_counts - low) / (high - low), 0, 1)
    divisors: np.ndarray = 1 / (unscaled_weight + (1 - unscaled_weight) / rope.get_positive_float("factor"))
    return divisors.astype(np.float32)


def _find_source_tensors(directory: Path) -> dict[str, SourceTensor]:
    """Return the location of every tensor in the safetensors files in `directory`, keyed by GGUF name."""
    sources = {}
    for path in list_weight_files(directory):
        if not path.is_file():
            raise ModelError(f"{path.name!r} is missing; only safetensors weights are supported")
        try:
            with safe_open(path, "numpy") as file:
                slices = {key: file.get_slice(key) for key in file.offset_keys()}
                entries = [(key, tensor.get_dtype(), tensor.get_shape()) for key, tensor in slices.items()]
        except (OSError, SafetensorError) as error:
            raise ModelError(f"{path.name} is truncated or corrupt: {error}") from None
        # `safe_open` has verified that the tensors are contiguous and end where the file ends.
        offset = path.stat().st_size
        for key, dtype, shape in reversed(entries):
            if dtype not in DTYPE_BYTES:
                raise ModelError(f"unsupported type {dtype} of tensor {key[:MAX_TENSOR_NAME_CHARACTERS]!r}")
            offset -= math.prod(shape) * DTYPE_BYTES[dtype]
            if not key.endswith("rotary_emb.inv_freq"):  # in older checkpoints; config.json implies it
                name = HUGGING_FACE_NAME_PATTERN.sub(lambda match: GGUF_NAMES[match[0]], key)
                sources[name.removesuffix(".weight")] = SourceTensor(
                    path, offset, tuple(shape), TensorType[dtype]
                )
    return sources


def _add_hyperparameters(writer: GGUFWriter, config: ModelConfig) -> None:
    shape = config.shape
    writer.add_quantization_version(GGML_QUANT_VERSION)
    writer.add_block_count(shape.layers)
    writer.add_context_length(shape.context_length)
    writer.add_embedding_length(shape.dim)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_dim)
    writer.add_value_length(shape.head_dim)
    writer.add_vocab_size(shape.vocab)
    writer.add_layer_norm_rms_eps(shape.norm_eps)
    writer.add_rope_dimension_count(shape.head_dim)
    writer.add_rope_freq_base(config.rope_base)


def _convert_tensor(name: str, source: SourceTensor, output_type: TensorType, head_dim: int) -> np.ndarray:
    """Read tensor `name` from `source`, and return it in GGUF's row order, encoded as `output_type`."""
    data = source.read_bytes()
    if name.endswith(("attn_q", "attn_k")):
        # Hugging Face's RoPE pairs element i of a head with i + head_dim / 2. GGUF's pairs adjacent elements.
        data = data.reshape(-1, 2, head_dim // 2, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
    chunks = []
    for start in range(0, len(data), CHUNK_ROW_COUNT):
        values = dequantize(data[start : start + CHUNK_ROW_COUNT], source.type)
        check_finite(name, values)
        chunks.append(quantize(values, output_type))
    return np.concatenate(chunks)
