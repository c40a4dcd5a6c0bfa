"""Every kernel that this CPU can run, on tiny models of unusual shapes."""

import platform
from pathlib import Path

import numpy as np
import pytest

from predictor import InputError
from predictor._kernels import processor
from predictor._kernels.tree import decode_probability
from predictor.engine import kernels
from predictor.engine.packing import pad_to_panel
from tests import reference


def generate_tokens(model, count, seed=0):
    return np.random.default_rng(seed).integers(model.shape.vocab, size=count).tolist()


def compute_unbatched_logits(model, tokens):
    """Return the logits after `tokens`, evaluated with one row in each pass."""
    branch = model.context(n_batch=1).branch()
    branch.prefill(tokens)
    return branch.logits


def test_logits_agree_with_a_float_forward_pass(load_tiny_model, shape, kernel):
    model = load_tiny_model(shape, kernel=kernel)
    tokens = generate_tokens(model, 41)
    actual = np.array(model.context().process_chunks(tokens[: n + 1] for n in range(len(tokens))))
    expected = reference.run_float_forward(model.path, tokens)
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.mean() < reference.get_logit_tolerance(kernel)
    assert errors.max() < 4 * reference.get_logit_tolerance(kernel)


def test_logits_agree_with_a_float_forward_pass_after_a_long_prompt(load_tiny_model, kernel):
    model = load_tiny_model(kernel=kernel)
    tokens = generate_tokens(model, 500)
    branch, errors = model.context().branch(), []
    for length, expected in enumerate(reference.run_float_forward(model.path, tokens)[-20:], 481):
        branch.sync(tokens[:length])
        errors.append(np.linalg.norm(branch.logits - expected) / np.linalg.norm(expected))
    assert np.mean(errors) < reference.get_logit_tolerance(kernel)


@pytest.mark.parametrize(
    ("threads", "n_batch", "n_ubatch"), [(1, 64, 64), (2, 7, 7), (3, 33, 5), (5, 16, 16)]
)
def test_logits_are_identical_for_any_batch_size_and_thread_count(
    load_tiny_model, shape, kernel, threads, n_batch, n_ubatch
):
    model = load_tiny_model(shape, kernel=kernel, threads=threads)
    tokens = generate_tokens(model, 53)
    branch = model.context(n_batch=n_batch, n_ubatch=n_ubatch).branch()
    branch.prefill(tokens)
    assert np.array_equal(
        branch.logits, compute_unbatched_logits(load_tiny_model(shape, kernel=kernel, threads=1), tokens)
    )


@pytest.mark.parametrize("seed", range(3))
def test_logits_are_identical_in_any_tree_of_cells(load_tiny_model, shape, kernel, seed):
    """The rows' parents are unordered and repeated, and are in earlier passes or in the same pass."""
    model, rng = load_tiny_model(shape, kernel=kernel, threads=2), np.random.default_rng(seed)
    context = model.context()
    tokens_by_cell = {None: []}
    for row_count in (9, 1, 23, 14):
        batch = []
        for token in generate_tokens(model, row_count, rng):
            parent = list(tokens_by_cell)[-int(rng.integers(1, min(len(tokens_by_cell), 12) + 1))]
            batch.append(cell := context.allocate_cell(token, parent))
            tokens_by_cell[cell] = [*tokens_by_cell[parent], token]
        logits = context.evaluate(batch, range(row_count))[:, : model.shape.vocab].copy()
        for row in rng.choice(row_count, 4):
            assert np.array_equal(logits[row], compute_unbatched_logits(model, tokens_by_cell[batch[row]]))


def test_softmax_rounds_down_and_permutes_into_token_order(load_tiny_model, kernel):
    model, rng = load_tiny_model(kernel=kernel), np.random.default_rng(0)
    vocab_size = model.shape.vocab
    logits = np.full((3, pad_to_panel(vocab_size)), -np.inf, np.float32)
    logits[:, :vocab_size] = rng.normal(0, 4, (3, vocab_size))
    token_order = rng.permutation(vocab_size).astype(np.int32)
    token_mask = rng.integers(2, size=pad_to_panel(vocab_size)).astype(np.float32)
    with model.transformer:
        results = model.transformer.compute_softmax(logits, token_order, token_mask)
    for row, (packed, masked_sum) in zip(logits.astype(np.float64), results, strict=True):
        expected = np.exp(row) / np.exp(row).sum()
        ratios = np.array([decode_probability(entry) for entry in packed]) / expected[token_order]
        assert 0.999 < ratios.min() <= ratios.max() < 1.00001
        assert masked_sum == pytest.approx(expected @ token_mask, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "invalid_values"),
    [
        ("tokens", [10**6]),
        ("tokens", [-1]),
        ("cells", [4]),
        ("cells", [0, 1]),
        ("output_rows", [1]),
        ("parents", [0, -1, -1, -1]),
        ("parents", [9, -1, -1, -1]),
        ("depths", [3, 0, 0, 0]),
        ("depths", [0]),
    ],
)
def test_run_pass_rejects_an_invalid_argument_and_names_it(tiny_model, name, invalid_values):
    transformer = tiny_model.transformer
    kv_cache, logits = transformer.allocate_kv_cache(4), transformer.allocate_logits(1)

    def run_pass(arguments):
        arrays = {key: np.array(values, np.int32) for key, values in arguments.items()}
        with transformer:
            transformer.run_pass(kv_cache, logits=logits, **arrays)

    valid = {"parents": [-1] * 4, "depths": [0] * 4, "tokens": [1], "cells": [0], "output_rows": [0]}
    run_pass(valid)
    with pytest.raises(ValueError, match=name):
        run_pass(valid | {name: invalid_values})


def test_each_kernel_has_the_lane_count_of_its_instruction_set(kernel):
    assert kernels.load_kernel(kernel).lane_count == {"avx512": 16, "avxvnni": 8, "avx2": 8}.get(kernel, 4)


@pytest.mark.skipif((platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="reads /proc")
def test_detected_features_match_proc_cpuinfo():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    required_flags = {
        "avx2": "avx2 fma f16c",
        "avxvnni": "avx_vnni",
        "avx512": "avx512f avx512cd avx512bw avx512dq avx512vl",
        "avx512vnni": "avx512_vnni",
    }
    assert processor.detect_features() == {
        name for name, required in required_flags.items() if flags >= set(required.split())
    }


def test_a_kernel_that_was_not_built_is_unavailable(monkeypatch):
    monkeypatch.setattr(kernels, "KERNELS", {"unbuilt": kernels.KernelInfo(set(), 1), **kernels.KERNELS})
    assert "unbuilt" not in kernels.list_available_kernels()
    assert kernels.list_available_kernels()[-1] == "portable"


def test_environment_variable_selects_the_kernel(monkeypatch):
    monkeypatch.setenv("PREDICTOR_KERNEL", "portable")
    assert kernels.select_kernel() == "portable"
    monkeypatch.setenv("PREDICTOR_KERNEL", "unknown")
    with pytest.raises(InputError, match="no kernel 'unknown'"):
        kernels.select_kernel()
