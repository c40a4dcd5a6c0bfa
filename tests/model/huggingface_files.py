"""Write the Hugging Face files for the models and tokenizers of `tests.tiny`."""

import json

import gguf
import numpy as np
import sentencepiece
from safetensors.numpy import save_file

from tests.tiny import SENTENCEPIECE_VOCAB_SIZE, train_bpe, train_sentencepiece

BASE_CONFIG = {
    "model_type": "llama",
    "hidden_act": "silu",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000,
    "rope_scaling": None,
}
HUGGING_FACE_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


def write_model_directory(
    directory, float_gguf, *, config=None, shard_count=1, dtype=np.float32, tensors=None
):
    """Create `directory` with the weights of `float_gguf` and a config.json, but no tokenizer, and return it.

    `config` and `tensors` add or replace entries by name.
    """
    directory.mkdir()
    weights = {}
    for tensor in gguf.GGUFReader(float_gguf).tensors:
        *block, name, _ = tensor.name.split(".")
        values = np.array(tensor.data, dtype)
        if name in ("attn_q", "attn_k"):  # each head's even rows, then its odd ones
            heads = np.split(values, len(values) // 16)
            values = np.concatenate([half for head in heads for half in (head[0::2], head[1::2])])
        prefix = f"model.layers.{block[1]}." if block else ""
        weights[f"{prefix}{HUGGING_FACE_NAMES[name]}.weight"] = values
    derived_config = {
        "vocab_size": len(weights["model.embed_tokens.weight"]),
        "tie_word_embeddings": "lm_head.weight" not in weights,
    }
    (directory / "config.json").write_text(json.dumps(BASE_CONFIG | derived_config | (config or {})))
    weights |= tensors or {}
    if shard_count == 1:
        save_file(weights, directory / "model.safetensors")
        return directory
    weight_map = {key: f"model-{i % shard_count}.safetensors" for i, key in enumerate(weights)}
    for shard in set(weight_map.values()):
        save_file({key: weights[key] for key in weights if weight_map[key] == shard}, directory / shard)
    (directory / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return directory


def write_bpe_json(directory, **overrides):
    """Write the byte-level BPE tokenizer.json to `directory`, with top-level keys replaced by `overrides`."""
    tokens, merges = train_bpe()
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    steps = [{"type": "Digits", "individual_digits": True}, byte_level]
    stages = {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}, "decoder": byte_level}
    _write_tokenizer_json(directory, tokens, tokens[:2], {"merges": merges}, stages | overrides)


def write_sentencepiece_model(directory):
    (directory / "tokenizer.model").write_bytes(train_sentencepiece())


def write_sentencepiece_json(directory, *, metaspace=False):
    """Write the SentencePiece model as transformers converts it, in the newer format if `metaspace`."""
    processor = sentencepiece.SentencePieceProcessor(model_proto=train_sentencepiece())
    tokens = [processor.id_to_piece(i) for i in range(SENTENCEPIECE_VOCAB_SIZE)]
    token_splits = [(token[:index], token[index:]) for token in tokens for index in range(1, len(token))]
    merges = [pair for pair in token_splits if set(pair) <= set(tokens)]
    if metaspace:
        step = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
        stages = {"pre_tokenizer": step}
    else:
        replace_step = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
        stages = {
            "normalizer": {
                "type": "Sequence",
                "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace_step],
            }
        }
    _write_tokenizer_json(
        directory, tokens, tokens[:3], {"merges": merges, "byte_fallback": True, "unk_token": "<unk>"}, stages
    )


def _write_tokenizer_json(directory, tokens, special_tokens, model, stages):
    """Write tokenizer.json to `directory`, with extra "model" keys from `model` and the pipeline `stages`."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    document = {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": token, "special": True, **flags} for i, token in enumerate(special_tokens)
        ],
        "model": {"type": "BPE", "vocab": {token: i for i, token in enumerate(tokens)}, **model},
    }
    (directory / "tokenizer.json").write_text(json.dumps(document | stages))
