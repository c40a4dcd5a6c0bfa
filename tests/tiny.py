"""Write tiny Llama models with random weights, using the gguf package and none of the code under test."""

import io
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path

import gguf
import numpy as np
import regex
import sentencepiece
from gguf import GGMLQuantizationType, TokenType
from gguf.vocab import bytes_to_unicode

SENTENCES = [
    "Please pour some water into the blue jug by the window.",
    "We walked along the river and watched the herons wait for fish.",
    "I don't think that the kettle is working, so there's no tea.",
    "Thank you for the warm socks; they were just what I wanted.",
    "Would you help me write to my sister about the weekend?",
    "The café on the corner opens at 9 and closes when it rains.",
    "What time is the nurse coming, and where is my other cushion?",
]
BPE_MERGE_COUNT = 100
SENTENCEPIECE_VOCAB_SIZE = 397


@cache
def train_bpe():
    """Return (tokens, merges) of a byte-level BPE trained on `SENTENCES`. Token 0 is both BOS and EOS."""
    alphabet = bytes_to_unicode()
    raw_words = regex.findall(r"'[st]| ?\p{L}+|\S", " ".join(SENTENCES))
    words = [" ".join(alphabet[byte] for byte in word.encode()) for word in raw_words]
    tokens, merges = ["<|endoftext|>", "<|im_start|>", *alphabet.values()], []
    for _ in range(BPE_MERGE_COUNT):
        pair_counts = Counter(pair for word in words for pair in pairwise(word.split()))
        left, right = next(pair for pair, _ in pair_counts.most_common() if "".join(pair) not in tokens)
        tokens.append(left + right)
        merges.append(f"{left} {right}")
        pair_pattern = regex.compile(rf"(?<!\S){regex.escape(merges[-1])}(?!\S)")
        words = [pair_pattern.sub(tokens[-1], word) for word in words]
    return tokens, merges


@cache
def train_sentencepiece():
    """Return a serialized SentencePiece model trained on `SENTENCES` with Llama 2's settings."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES),
        model_writer=model,
        model_type="bpe",
        vocab_size=SENTENCEPIECE_VOCAB_SIZE,
        byte_fallback=True,
        character_coverage=1.0,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def build_vocabulary_metadata(tokenizer):
    """Return a vocabulary's GGUF metadata: byte-level BPE if `tokenizer` is "bpe", else SentencePiece."""
    if tokenizer == "bpe":
        tokens, merges = train_bpe()
        types = [TokenType.CONTROL] * 2 + [TokenType.NORMAL] * (len(tokens) - 2)
        fields = {"model": "gpt2", "pre": "smollm", "merges": merges, "bos_token_id": 0, "eos_token_id": 0}
    else:
        processor = sentencepiece.SentencePieceProcessor(model_proto=train_sentencepiece())
        tokens = [processor.id_to_piece(i) for i in range(SENTENCEPIECE_VOCAB_SIZE)]
        types = [TokenType.UNKNOWN, TokenType.CONTROL, TokenType.CONTROL]
        types += [
            TokenType.BYTE if processor.is_byte(i) else TokenType.NORMAL
            for i in range(3, SENTENCEPIECE_VOCAB_SIZE)
        ]
        scores = [processor.get_score(i) for i in range(SENTENCEPIECE_VOCAB_SIZE)]
        fields = {"model": "llama", "scores": scores, "bos_token_id": 1, "eos_token_id": 2}
    fields |= {"tokens": tokens, "token_type": list(map(int, types))}
    return {f"tokenizer.ggml.{key}": value for key, value in fields.items()}


def write_tiny(
    path,
    *,
    seed=0,
    layers=2,
    dim=64,
    hidden=96,
    heads=4,
    kv_heads=2,
    head_dim=None,
    tied=True,
    quant="Q8_0",
    rope_scaling=False,
    tokenizer="bpe",
    metadata=None,
    tensors=None,
):
    """Write a GGUF model with random weights to `path`, and return the path.

    `quant` names the matrices' GGML type. `metadata` and `tensors` add or replace entries by name, and
    a value of None removes the entry.
    """
    rng = np.random.default_rng(seed)
    head_dim = head_dim or dim // heads
    vocabulary = build_vocabulary_metadata(tokenizer)
    vocab_size = len(vocabulary["tokenizer.ggml.tokens"])
    hyperparameters = {
        "general.architecture": "llama",
        "llama.block_count": layers,
        "llama.context_length": 2048,
        "llama.embedding_length": dim,
        "llama.feed_forward_length": hidden,
        "llama.vocab_size": vocab_size,
        "llama.attention.head_count": heads,
        "llama.attention.head_count_kv": kv_heads,
        "llama.attention.key_length": head_dim,
        "llama.attention.value_length": head_dim,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.rope.dimension_count": head_dim,
        "llama.rope.freq_base": 10_000.0,
    }

    def sample_matrix(row_count, column_count, gain=1.0):
        """Return a Gaussian matrix that maps unit-variance inputs to outputs of standard deviation `gain`."""
        return rng.normal(0, gain / np.sqrt(column_count), (row_count, column_count))

    def sample_norm_weights():
        return rng.uniform(0.6, 1.4, dim)

    weights = {
        "token_embd.weight": sample_matrix(vocab_size, dim, 2.5),
        "output_norm.weight": sample_norm_weights(),
    }
    for layer in range(layers):
        block = {
            "attn_norm": sample_norm_weights(),
            "attn_q": sample_matrix(heads * head_dim, dim, 1.3),
            "attn_k": sample_matrix(kv_heads * head_dim, dim, 1.3),
            "attn_v": sample_matrix(kv_heads * head_dim, dim),
            "attn_output": sample_matrix(dim, heads * head_dim),
            "ffn_norm": sample_norm_weights(),
            "ffn_gate": sample_matrix(hidden, dim),
            "ffn_up": sample_matrix(hidden, dim),
            "ffn_down": sample_matrix(dim, hidden),
        }
        weights |= {f"blk.{layer}.{name}.weight": values for name, values in block.items()}
    if not tied:
        weights["output.weight"] = sample_matrix(vocab_size, dim, 2.5)
    if rope_scaling:
        weights["rope_freqs.weight"] = np.linspace(1, 8, head_dim // 2)
    return write_gguf(path, hyperparameters | vocabulary | (metadata or {}), weights | (tensors or {}), quant)


def write_gguf(path, metadata, tensors, quant):
    """Write `metadata` and `tensors` to `path`, omitting None values and storing matrices as type `quant`."""
    writer = gguf.GGUFWriter(path, metadata.pop("general.architecture"))
    for key, value in metadata.items():
        if value is not None:
            value_type = (
                gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            )
            writer.add_key_value(key, value, value_type)
    for name, values in tensors.items():
        if values is not None:
            tensor_type = GGMLQuantizationType[quant if values.ndim == 2 else "F32"]
            writer.add_tensor(
                name, gguf.quantize(values.astype(np.float32), tensor_type), raw_dtype=tensor_type
            )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(path)
