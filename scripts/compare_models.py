"""Compare tokens and logits with llama.cpp's on the same GGUF files.

Each engine's error is its mean KL divergence from a float32 numpy forward pass over the unquantized weights.
The script requires the `peers` and `dev` extras.
"""

import argparse
import ctypes
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path

import llama_cpp
import numpy as np
from gguf import GGMLQuantizationType

from predictor import Model
from predictor.cache import acquire_lock
from predictor.engine import kernels
from predictor.model.convert import convert_model
from predictor.model.registry import load_manifests, locate_model

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))
run_float_forward: Callable[[Path, list[int]], np.ndarray] = import_module(
    "tests.reference"
).run_float_forward
write_tiny: Callable[..., Path] = import_module("tests.tiny").write_tiny

PASSAGES = [
    "Could you open the window a little? It has been stuffy in here since lunch, and my head hurts.\n"
    "I'd like to sit in the garden later if it stays dry.\nDid anyone ring the chemist about my tablets?\n"
    "No, not that one, the green jumper on the chair.\nThat film was much funnier than I expected.",
    "Dear Ms Okafor,\n\nThank you for your letter of 14 March. I am sorry that the parcel arrived late, and "
    "I have asked our depot to refund the £6.50 that you paid for delivery. If the money hasn't reached you "
    "by Friday, please reply to this message and I will look into it myself.\n\nYours sincerely,",
    "Tides are raised by the Moon and, more weakly, by the Sun. When the two pull in line, the range between "
    "high and low water is greatest; a week later they pull at right angles and it is least. The shape of a "
    "coast matters too: a narrowing estuary can lift an ordinary tide to more than ten metres.",
    "We missed the last bus, so we walked. Nobody spoke until the bridge, where the dog found something "
    'unspeakable in the reeds and rolled in it. "Well," said my aunt, "at least one of us has had a good '
    'evening." After that we laughed all the way home, and the soup was still warm.',
]
TOKENIZER_EDGE_CASES = [
    "  two  spaces \n\n\ttab ",
    "naïve café, 水, 🙂👍🏽",
    "I'LL don’t 1234567 3.14",
    "<s> <|endoftext|>",
]


def build_cases(output_directory: Path) -> Iterator[tuple[str, Path, Path]]:
    """Yield (label, quantized GGUF, float32 GGUF) for each model, writing new files to `output_directory`."""
    for name, manifest in load_manifests().items():
        quantized_path, float_path = locate_model(name), output_directory / f"{name}.gguf"
        with acquire_lock(manifest.path), manifest.download() as source_directory:
            convert_model(source_directory, float_path, GGMLQuantizationType.F32)
        yield f"{name}, Q8_0", quantized_path, float_path
        if name == "smollm2-135m":
            yield f"{name}, Q4_0 by llama.cpp", quantize_to_q4_0(float_path), float_path
    tiny_options = {"tokenizer": "spm", "tied": False, "rope_scaling": True, "dim": 128, "hidden": 256}
    yield (
        "tiny SentencePiece llama, Q8_0",
        write_tiny(output_directory / "tiny-q8.gguf", **tiny_options),
        write_tiny(output_directory / "tiny.gguf", quant="F32", **tiny_options),
    )


def quantize_to_q4_0(input_path: Path) -> Path:
    """Quantize the GGUF file at `input_path` to Q4_0 with llama.cpp, and return the new file's path."""
    output_path = input_path.with_suffix(".q4_0.gguf")
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    if llama_cpp.llama_model_quantize(bytes(input_path), bytes(output_path), ctypes.byref(parameters)):
        sys.exit(f"llama.cpp could not quantize {input_path}")
    return output_path


def compute_logits(model: Model, tokens: list[int]) -> np.ndarray:
    """Return the logits of `model` after each of `tokens`, as [positions, vocab]."""
    branch = model.context(n_ctx=len(tokens)).branch()
    rows = []
    for token in tokens:
        branch.commit(token)
        rows.append(branch.logits)
    return np.stack(rows)


def compute_peer_logits(peer: llama_cpp.Llama, tokens: list[int]) -> np.ndarray:
    """Return the logits of the llama.cpp model `peer` after each of `tokens`, as [positions, vocab]."""
    peer.reset()
    peer.eval(tokens)
    return np.array(peer.scores[: len(tokens)])


def compute_mean_kl(reference: np.ndarray, estimate: np.ndarray) -> float:
    """Return the mean KL(reference || estimate) in nats, given the logits of each as [positions, vocab]."""
    log_p, log_q = (
        logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        for logits in np.array([reference, estimate], float)
    )
    return float((np.exp(log_p) * (log_p - log_q)).sum(axis=1).mean())


def compare_engines(label: str, quantized_path: Path, float_path: Path, threads: int) -> Iterator[str]:
    """Yield Markdown table rows that compare both engines on `quantized_path` with the `float_path` model.

    There is one row for the preferred kernel, and one for AVX2, which quantizes activations more coarsely
    than the other kernels.
    """
    kernel_names = [
        name for i, name in enumerate(kernels.list_available_kernels()) if i == 0 or name == "avx2"
    ]
    models = [Model.load(quantized_path, threads=threads, kernel=name) for name in kernel_names]
    model = models[0]
    peer = llama_cpp.Llama(
        str(quantized_path),
        n_ctx=512,
        n_threads=threads,
        n_threads_batch=threads,
        logits_all=True,
        verbose=False,
    )
    texts = PASSAGES + TOKENIZER_EDGE_CASES
    match_count = sum(model.encode(text) == peer.tokenize(text.encode(), add_bos=False) for text in texts)
    prompts = [[model.bos, *model.encode(text)] for text in PASSAGES]
    reference_logits = np.concatenate([run_float_forward(float_path, tokens) for tokens in prompts])
    peer_logits = np.concatenate([compute_peer_logits(peer, tokens) for tokens in prompts])
    peer_kl = compute_mean_kl(reference_logits, peer_logits)
    for model in models:
        logits = np.concatenate([compute_logits(model, tokens) for tokens in prompts])
        kl = compute_mean_kl(reference_logits, logits)
        top_1_agreement = np.mean(logits.argmax(axis=1) == peer_logits.argmax(axis=1))
        yield (
            f"| {label} | `{model.kernel}` | {match_count} of {len(texts)} | {kl:.5f} | {peer_kl:.5f} "
            f"| {kl / peer_kl:.2f} | {compute_mean_kl(peer_logits, logits):.5f} | {top_1_agreement:.1%} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    threads = parser.parse_args().threads
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        rows = [row for case in build_cases(Path(directory)) for row in compare_engines(*case, threads)]
    print("| Model | Kernel | Same tokens | Our KL | llama.cpp's KL | Ratio | KL between | Top-1 agreement |")
    print("|---" * 8 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
