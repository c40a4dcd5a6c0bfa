"""Contexts and branches, on a tiny model."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from predictor import EngineError, InputError, PoolFullError

TOKENS = list(range(3, 43))


def create_prefilled_branch(context, tokens):
    branch = context.branch()
    branch.prefill(tokens)
    return branch


def compute_expected_logits(model, tokens):
    """Return the logits after `tokens`, computed in a new context."""
    return create_prefilled_branch(model.context(), tokens).logits


def test_batch_sizes_are_independent_and_readable(tiny_model):
    context = tiny_model.context(n_ctx=99, n_batch=16, n_ubatch=4)
    assert (context.n_ctx, context.n_batch, context.n_ubatch) == (99, 16, 4)
    assert tiny_model.context(n_batch=9).n_ubatch == 9
    context.branch(n_batch=6).prefill(TOKENS[:13])  # batches of 6, 6 and 1, in passes of at most 4
    assert context.passes == 5


@pytest.mark.parametrize("sizes", [{"n_ctx": 0}, {"n_ctx": 2**40}, {"n_batch": 1.5}, {"n_ubatch": 65}])
def test_context_rejects_invalid_sizes(tiny_model, sizes):
    with pytest.raises(InputError, match=next(iter(sizes))):
        tiny_model.context(**sizes)


def test_forks_share_cells_and_keep_their_own_logits(tiny_model):
    context = tiny_model.context(n_ctx=50)
    parent = create_prefilled_branch(context, TOKENS)
    left, right = parent.fork(), parent.fork()
    context.decode_each([(left, 5), (right, 7)])
    assert context.free_cells == 8
    assert np.array_equal(context.logits(0), left.logits)
    for branch, suffix in [(parent, []), (left, [5]), (right, [7])]:
        assert np.array_equal(branch.logits, compute_expected_logits(tiny_model, TOKENS + suffix))


def test_cells_are_freed_by_release_and_by_garbage_collection(tiny_model):
    context = tiny_model.context(n_ctx=50)
    parent = create_prefilled_branch(context, TOKENS)
    child = parent.fork()
    child.commit(5)
    parent.release()
    assert context.free_cells == 9
    del child
    assert context.free_cells == 50


def test_freeing_a_long_chain_of_cells_does_not_overflow_the_stack(tiny_model):
    context, cell = tiny_model.context(n_ctx=100_000), None
    for _ in range(context.n_ctx):
        cell = context.allocate_cell(1, cell)
    del cell
    assert context.free_cells == context.n_ctx


@pytest.mark.parametrize(
    "operation",
    [
        lambda branch: branch.prefill([1]),
        lambda branch: branch.commit(1),
        lambda branch: branch.sample(),
        lambda branch: branch.fork(),
        lambda branch: branch.reset(),
        lambda branch: branch.sync([1]),
        lambda branch: branch.logits,
    ],
)
def test_using_a_released_branch_raises(tiny_model, operation):
    branch = create_prefilled_branch(tiny_model.context(), TOKENS)
    branch.release()
    with pytest.raises(EngineError, match="released"):
        operation(branch)


@pytest.mark.parametrize("tokens", [[-1], [10**6], [2**70], [1.0], "text", None])
def test_prefill_rejects_invalid_tokens(tiny_model, tokens):
    with pytest.raises(InputError, match="token"):
        tiny_model.context().branch().prefill(tokens)


def test_decode_rejects_a_duplicate_branch_or_one_from_another_context(tiny_model):
    context = tiny_model.context()
    branch = context.branch()
    with pytest.raises(InputError, match="only once"):
        context.decode_each([(branch, 1), (branch, 2)])
    with pytest.raises(InputError, match="another context"):
        tiny_model.context().decode_each([(branch, 1)])


@pytest.mark.parametrize(
    ("tokens", "expected_row_count"),
    [([*TOKENS, 8, 9], 2), (TOKENS[:11], 0), ([*TOKENS[:20], 1, 2, 3], 3), (TOKENS, 0)],
)
def test_sync_evaluates_only_new_tokens_and_gives_identical_logits(tiny_model, tokens, expected_row_count):
    context = tiny_model.context()
    branch = create_prefilled_branch(context, TOKENS)
    branch.sync(tokens)
    assert (context.rows - len(TOKENS), branch.processed_token_count) == (expected_row_count, len(tokens))
    assert np.array_equal(branch.logits, compute_expected_logits(tiny_model, tokens))


def test_reset_truncates_one_branch_even_in_a_full_pool(tiny_model):
    branch = create_prefilled_branch(tiny_model.context(n_ctx=len(TOKENS)), TOKENS)
    other = branch.fork()
    branch.reset(to=3)
    assert np.array_equal(branch.logits, compute_expected_logits(tiny_model, TOKENS[:3]))
    other.reset(to=30)
    other.commit(9)
    assert np.array_equal(other.logits, compute_expected_logits(tiny_model, [*TOKENS[:30], 9]))
    with pytest.raises(InputError):
        branch.reset(to=4)


def test_pool_full_error_leaves_every_branch_usable(tiny_model):
    context = tiny_model.context(n_ctx=43, n_batch=2)
    parent = create_prefilled_branch(context, TOKENS)
    child = parent.fork()
    with pytest.raises(PoolFullError, match="4 cells are needed and 3"):
        context.decode_scatter([(parent, [1, 2]), (child, [3, 4])])
    context.decode_scatter([(parent, [1, 2]), (child, [3])])
    assert np.array_equal(parent.logits, compute_expected_logits(tiny_model, [*TOKENS, 1, 2]))
    assert np.array_equal(child.logits, compute_expected_logits(tiny_model, [*TOKENS, 3]))


def test_batch_logits_are_read_only_views_that_outlive_the_context(tiny_model):
    context = tiny_model.context()
    first, second = context.branch(), context.branch()
    context.decode_scatter([(first, [5, 6]), (second, [7])])
    view = context.logits(-1)
    assert np.shares_memory(view, context.logits(2))
    assert not view.flags.writeable
    with pytest.raises(EngineError, match="no logits were computed"):
        context.logits(0)
    with pytest.raises(InputError):
        context.logits(3)
    del context, first, second
    gc.collect()
    assert np.array_equal(view, compute_expected_logits(tiny_model, [7]))


def test_process_chunks_packs_bins_and_frees_its_cells(tiny_model):
    context = tiny_model.context(n_ctx=40, n_batch=10)
    prompts = [TOKENS[length : 2 * length] for length in (3, 6, 18, 4, 7)]
    results = context.process_chunks(prompts)
    assert (context.passes, context.free_cells) == (4, 40)  # 10 and 8, 7 + 3, 6 + 4
    assert all(
        np.array_equal(row, compute_expected_logits(tiny_model, prompt))
        for row, prompt in zip(results, prompts, strict=True)
    )


def test_repeat_penalty_applies_only_to_committed_tokens(tiny_model):
    context = tiny_model.context()
    token = next(
        t for t in range(tiny_model.shape.vocab) if compute_expected_logits(tiny_model, [4, t]).argmax() == t
    )
    assert create_prefilled_branch(context, [4, token]).sample(temperature=0, repeat_penalty=100) == token
    branch = create_prefilled_branch(context, [4])
    branch.commit(token)
    assert branch.fork().sample(temperature=0, repeat_penalty=100) != token


def test_samples_follow_the_nucleus_distribution(tiny_model):
    branch = create_prefilled_branch(tiny_model.context(), TOKENS)
    probabilities = np.exp(branch.logits / 0.8)
    sorted_tokens = np.argsort(-probabilities)
    nucleus = sorted_tokens[
        : np.searchsorted(probabilities[sorted_tokens].cumsum(), 0.6 * probabilities.sum()) + 1
    ]
    samples = [branch.sample(temperature=0.8, top_p=0.6, seed=seed) for seed in range(1000)]
    assert set(samples) <= set(nucleus)
    assert samples.count(sorted_tokens[0]) / 1000 == pytest.approx(
        probabilities[sorted_tokens[0]] / probabilities[nucleus].sum(), abs=0.05
    )
    assert samples[7] == branch.sample(temperature=0.8, top_p=0.6, seed=7)


def test_concurrent_threads_get_identical_logits_from_one_model(tiny_model):
    prompts = [TOKENS[n:] for n in range(32)]
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(lambda prompt: compute_expected_logits(tiny_model, prompt), prompts))
    assert all(
        np.array_equal(row, compute_expected_logits(tiny_model, prompt))
        for row, prompt in zip(results, prompts, strict=True)
    )


def test_workers_exit_when_the_model_is_freed(load_tiny_model):
    existing_threads = set(threading.enumerate())
    model = load_tiny_model(threads=3)
    workers = set(threading.enumerate()) - existing_threads
    del model
    for worker in workers:
        worker.join(10)
    assert [worker.is_alive() for worker in workers] == [False, False]


def test_workers_run_until_the_last_context_is_freed(load_tiny_model):
    existing_threads = set(threading.enumerate())
    context = load_tiny_model(threads=2).context()
    (worker,) = set(threading.enumerate()) - existing_threads
    worker.join(0.1)
    assert worker.is_alive()
    del context
    worker.join(10)
    assert not worker.is_alive()
