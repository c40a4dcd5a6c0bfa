"""A Llama forward pass in numpy. It shares no code with the package."""

import gguf
import numpy as np


class FloatLlama:
    """The model in a GGUF file, evaluated in float32. A subclass may override the matmul and attention."""

    def __init__(self, gguf_path):
        reader = gguf.GGUFReader(gguf_path)
        self.fields = reader.fields
        self.tensors = {tensor.name.removesuffix(".weight"): tensor for tensor in reader.tensors}

    def get_setting(self, key):
        return self.fields[f"llama.{key}"].contents()

    def read_weight(self, name):
        return gguf.dequantize(self.tensors[name].data, self.tensors[name].tensor_type)

    def apply_rms_norm(self, x, name):
        epsilon = self.get_setting("attention.layer_norm_rms_epsilon")
        return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + epsilon) * self.read_weight(name)

    def apply_rope(self, x):
        """Rotate `x`, [positions, heads, head_dim], treating each adjacent pair as one complex number."""
        position_count, _, head_dim = x.shape
        frequencies = self.get_setting("rope.freq_base") ** (-np.arange(0, head_dim, 2) / head_dim)
        if "rope_freqs" in self.tensors:
            frequencies /= self.read_weight("rope_freqs")
        rotations = np.exp(1j * np.outer(np.arange(position_count), frequencies))[:, None]
        return (x.view(np.complex64) * rotations.astype(np.complex64)).view(np.float32)

    def apply_linear(self, x, name):
        """Multiply `x`, [positions, inputs], by the weight matrix `name`, [outputs, inputs]."""
        return x @ self.read_weight(name).T

    def compute_attention(self, queries, keys, values):
        """Return causal attention. The arguments and the result are [positions, heads, head_dim]."""
        weights = compute_causal_softmax(np.einsum("qhd,khd->hqk", queries, keys) / queries.shape[-1] ** 0.5)
        return np.einsum("hqk,khd->qhd", weights, values)

    def compute_logits(self, tokens):
        """Return the logits after each of `tokens`, as float32 [len(tokens), vocabulary size]."""
        head_count = self.get_setting("attention.head_count")
        gqa_group_size = head_count // self.get_setting("attention.head_count_kv")
        head_dim = len(self.tensors["blk.0.attn_q"].data) // head_count
        x = self.read_weight("token_embd")[list(tokens)]
        for layer in range(self.get_setting("block_count")):
            block = f"blk.{layer}"
            hidden = self.apply_rms_norm(x, f"{block}.attn_norm")
            queries, keys, values = (
                self.apply_linear(hidden, f"{block}.attn_{name}").reshape(len(x), -1, head_dim)
                for name in "qkv"
            )
            attention_output = self.compute_attention(
                self.apply_rope(queries),
                self.apply_rope(keys).repeat(gqa_group_size, axis=1),
                values.repeat(gqa_group_size, axis=1),
            )
            x = x + self.apply_linear(attention_output.reshape(len(x), -1), f"{block}.attn_output")

            hidden = self.apply_rms_norm(x, f"{block}.ffn_norm")
            gate, up = (self.apply_linear(hidden, f"{block}.ffn_{name}") for name in ("gate", "up"))
            x = x + self.apply_linear(gate * (1 + np.tanh(gate / 2)) / 2 * up, f"{block}.ffn_down")
        lm_head_name = "output" if "output" in self.tensors else "token_embd"
        return self.apply_linear(self.apply_rms_norm(x, "output_norm"), lm_head_name)


def compute_causal_softmax(scores):
    """Return the softmax of `scores`, [heads, queries, keys], over the keys up to each query's position."""
    scores = scores + np.triu(np.full(scores.shape[1:], -np.inf, np.float32), 1)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def run_float_forward(gguf_path, tokens):
    """Return the float32 logits of the model at `gguf_path` after each of `tokens`."""
    return FloatLlama(gguf_path).compute_logits(tokens)


def get_logit_tolerance(kernel):
    """Return the relative error from the float logits that `kernel` may have on a tiny random model.

    Activations are quantized to 8 bits. Those of a random model have no outliers, so on AVX2 they get about
    6.5 bits. tests/engine/test_emulation.py has the tight bound.
    """
    return 0.1 if kernel == "avx2" else 0.04
