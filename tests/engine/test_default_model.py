"""The real default model, on the selected kernel, against a float32 forward pass over the same weights."""

import numpy as np

from tests.reference import run_float_forward

PROMPT = (
    "Could you open the window a little? It has been stuffy in here since lunch, and my head hurts. "
    "I'd like to sit in the garden later if it stays dry."
)
TOP_K = 5


def compute_log_softmax(logits):
    logits = logits.astype(np.float64)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def measure_top_k_overlap(actual, expected, k):
    """Return the mean fraction of a row's top `k` tokens that the logits `actual` and `expected` share."""
    top_tokens = (np.argpartition(-logits, k, axis=1)[:, :k] for logits in (actual, expected))
    return np.mean([len(set(first) & set(second)) / k for first, second in zip(*top_tokens, strict=True)])


def test_distributions_agree_with_the_float_reference(model):
    tokens = [model.bos, *model.encode(PROMPT)]
    context, cells = model.context(), []
    for token in tokens:
        cells.append(context.allocate_cell(token, cells[-1] if cells else None))
    actual = compute_log_softmax(context.evaluate(cells, range(len(cells)))[:, : model.shape.vocab])
    expected = compute_log_softmax(run_float_forward(model.path, tokens))
    kl_divergences = (np.exp(expected) * (expected - actual)).sum(axis=1)  # in nats, for each position

    # The comments give the values measured on the avx2 and portable kernels. The other kernels quantize as
    # portable does but round differently, and one position accounts for two thirds of its mean divergence.
    assert kl_divergences.mean() < (0.008 if model.kernel == "avx2" else 0.02)  # 0.0052, 0.0099
    assert np.median(kl_divergences) < 0.005  # 0.0033, 0.0029
    assert measure_top_k_overlap(actual, expected, 1) > 0.85  # 0.92, 0.92
    assert measure_top_k_overlap(actual, expected, TOP_K) > 0.93  # 0.98, 0.97
