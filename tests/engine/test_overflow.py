"""The activations and weights that bring a matmul's integer accumulators closest to overflow."""

import numpy as np

from predictor.engine import kernels
from predictor.engine.packing import PANEL_SIZE, pack_matrix
from predictor.model.shape import Shape

TOKEN_COUNT = 16 * PANEL_SIZE


def generate_worst_case_blocks():
    """Return TOKEN_COUNT blocks of int8 activations, [TOKEN_COUNT, PANEL_SIZE]."""
    rng = np.random.default_rng(0)
    shape = (TOKEN_COUNT, PANEL_SIZE)
    # Random blocks of varying sparsity.
    magnitudes = rng.integers(1, 128, shape) * (rng.random(shape) < rng.random((TOKEN_COUNT, 1)))
    # Almost constant blocks, whose elements all round up together.
    magnitudes[:100] = np.arange(1, 101)[:, None]
    magnitudes[:100, :4] = 104
    # Blocks whose magnitude is concentrated in one dot-product step.
    magnitudes[100:227] = 0
    magnitudes[100:227, 0], magnitudes[100:227, 1] = 127, np.arange(1, 128)
    magnitudes[:, -1] |= 1  # no block is all zeros
    signs = rng.choice([-1, 1], shape)
    signs[0::3], signs[1::3] = 1, -1
    return (magnitudes * signs).astype(np.int8)


def multiply_with_kernel(kernel, inputs, weights):
    """Return RMSNorm(`inputs`) @ `weights`.T, computed as the logits of a model whose one layer is zero."""
    module = kernels.load_kernel(kernel)

    def pack_with_unit_scales(values):
        scales = np.ones((len(values), 1), np.float16)
        return pack_matrix((values[:, None], scales), module.weight_offset).ravel()

    panel_counts = {"qkv_proj": 3, "o_proj": 1, "gate_up_proj": 2, "down_proj": 1}
    arrays = {
        f"0.{name}": pack_with_unit_scales(np.zeros((count * PANEL_SIZE, PANEL_SIZE), np.int8))
        for name, count in panel_counts.items()
    }
    arrays |= dict.fromkeys(["0.attention_norm", "0.ffn_norm", "final_norm"], np.ones(PANEL_SIZE, np.float32))
    arrays |= {"embedding": pack_with_unit_scales(inputs), "lm_head": pack_with_unit_scales(weights)}
    arrays["rope_frequencies"] = np.ones(PANEL_SIZE // 2, np.float32)
    shape = Shape(
        layers=1,
        dim=PANEL_SIZE,
        hidden=PANEL_SIZE,
        heads=1,
        kv_heads=1,
        head_dim=PANEL_SIZE,
        vocab=TOKEN_COUNT,
        context_length=8,
        norm_eps=1e-9,
    )
    transformer = module.Transformer(shape, arrays, module.ThreadPool(1))
    indices, depths = np.arange(TOKEN_COUNT, dtype=np.int32), np.zeros(TOKEN_COUNT, np.int32)
    kv_cache, logits = transformer.allocate_kv_cache(TOKEN_COUNT), transformer.allocate_logits(TOKEN_COUNT)
    transformer.run_pass(
        kv_cache, depths - 1, depths, tokens=indices, cells=indices, output_rows=indices, logits=logits
    )
    return logits


def test_maximum_weights_with_the_signs_of_the_inputs_do_not_overflow(kernel):
    inputs = generate_worst_case_blocks()
    weights = np.where(inputs < 0, -127, 127).astype(np.int8)
    normalized = inputs / np.sqrt(np.mean(inputs.astype(float) ** 2, axis=1, keepdims=True))
    max_outputs = 127 * np.abs(normalized).sum(axis=1, keepdims=True)
    errors = np.abs(multiply_with_kernel(kernel, inputs, weights) - normalized @ weights.T) / max_outputs
    assert errors.max() < 0.065  # rounding changes an L1 norm of 127 or more by at most 8
