"""Repacks a checkpoint's weights into the memory layout that the kernels read."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

LAYOUT_VERSION = 4  # increment when the arrays' names or contents change, so that caches are rebuilt
PANEL_SIZE = 32  # outputs that are stored together; also the inputs in a block, which share a scale

# Weights [outputs, blocks, 32] and their scales [outputs, blocks].
type QuantizedMatrix = tuple[NDArray[np.int8], NDArray[np.float16]]


def pad_to_panel(size: int) -> int:
    """Return `size` rounded up to a multiple of PANEL_SIZE."""
    return -(-size // PANEL_SIZE) * PANEL_SIZE


def pack_matrix(matrix: QuantizedMatrix, weight_offset: int, head_count: int = 1) -> NDArray[np.uint8]:
    """Return `matrix` as the bytes of the kernels' WeightBlock structs: [panels, blocks, struct size].

    `weight_offset` is added to each weight. The outputs are divided into `head_count` equal groups, and each
    group is padded with zeros to whole panels.
    """

    def split_into_panels(array: NDArray[Any]) -> NDArray[Any]:
        """Pad and reshape `array` from [outputs, blocks, ...] to [panels, PANEL_SIZE, blocks, elements]."""
        heads = array.reshape(head_count, len(array) // head_count, array.shape[1], -1)
        padding = pad_to_panel(heads.shape[1]) - heads.shape[1]
        return np.pad(heads, [(0, 0), (0, padding), (0, 0), (0, 0)]).reshape(-1, PANEL_SIZE, *heads.shape[2:])

    weights, scales = split_into_panels(matrix[0]), split_into_panels(matrix[1])
    panel_count, _, block_count, _ = weights.shape
    # Each int32 holds the four weights of one dot-product step, which stay adjacent in the transpose.
    steps = (weights.view(np.uint8) + weight_offset).view(np.int32)
    fields = (np.ascontiguousarray(field.transpose(0, 2, 3, 1)) for field in (scales, steps))
    return np.concatenate(
        [field.view(np.uint8).reshape(panel_count, block_count, -1) for field in fields], axis=2
    )


def pack_checkpoint(path: Path, weight_offset: int) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield (name, array) for the shape, the tokenizer and the weights of the GGUF file at `path`.

    The weights come in the order in which a pass reads them, with `weight_offset` added to each int8.
    """
    from predictor.model.checkpoint import Checkpoint

    checkpoint = Checkpoint(path)
    shape = checkpoint.shape

    def read_packed_matrix(name: str, head_count: int = 1) -> NDArray[np.uint8]:
        return pack_matrix(checkpoint.read_matrix(name), weight_offset, head_count)

    def read_norm_weight(name: str) -> NDArray[np.float32]:
        return np.pad(checkpoint.read_vector(name), (0, pad_to_panel(shape.dim) - shape.dim))

    yield "shape", np.frombuffer(json.dumps(asdict(shape)).encode(), np.uint8)
    yield from checkpoint.build_tokenizer_arrays().items()
    yield "rope_frequencies", checkpoint.frequencies
    head_counts = {"attn_q": shape.heads, "attn_k": shape.kv_heads, "attn_v": shape.kv_heads}
    for layer in range(shape.layers):
        qkv = [read_packed_matrix(f"blk.{layer}.{name}", count) for name, count in head_counts.items()]
        gate_and_up = [read_packed_matrix(f"blk.{layer}.{name}") for name in ("ffn_gate", "ffn_up")]
        yield f"{layer}.attention_norm", read_norm_weight(f"blk.{layer}.attn_norm")
        yield f"{layer}.qkv_proj", np.concatenate(qkv).ravel()
        yield f"{layer}.o_proj", read_packed_matrix(f"blk.{layer}.attn_output").ravel()
        yield f"{layer}.ffn_norm", read_norm_weight(f"blk.{layer}.ffn_norm")
        yield f"{layer}.gate_up_proj", np.stack(gate_and_up, axis=1).ravel()  # their panels alternate
        yield f"{layer}.down_proj", read_packed_matrix(f"blk.{layer}.ffn_down").ravel()
    yield "final_norm", read_norm_weight("output_norm")
    if not checkpoint.tied:
        yield "lm_head", read_packed_matrix("output").ravel()
    yield "embedding", read_packed_matrix("token_embd").ravel()
