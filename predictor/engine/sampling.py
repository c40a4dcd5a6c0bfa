"""Nucleus (top-p) sampling, with a temperature and a repeat penalty."""

import math
from numbers import Real

import numpy as np

from predictor.engine.kernels import Float32Array
from predictor.errors import InputError
from predictor.validation import validate_integer


def sample_token(
    logits: Float32Array,
    penalized_tokens: list[int],
    temperature: float,
    top_p: float,
    repeat_penalty: float,
    seed: int | None,
) -> int:
    """Return a token sampled from `logits`, or their argmax if `temperature` is 0.

    It applies `repeat_penalty` to `penalized_tokens`, divides by `temperature`, and samples from the smallest
    set of most probable tokens whose total probability reaches `top_p`.
    """
    if not (isinstance(temperature, Real) and 0 <= temperature < math.inf):
        raise InputError("temperature must be a finite number of 0 or more")
    if not (isinstance(top_p, Real) and 0 < top_p <= 1):
        raise InputError("top_p must be a number above 0 and at most 1")
    if not (isinstance(repeat_penalty, Real) and 0 < repeat_penalty < math.inf):
        raise InputError("repeat_penalty must be a finite number above 0")
    rng = np.random.default_rng(None if seed is None else validate_integer("seed", seed, 0, 2**64 - 1))
    scores = logits.astype(np.float64)
    scores[penalized_tokens] *= np.where(scores[penalized_tokens] > 0, 1 / repeat_penalty, repeat_penalty)
    if temperature == 0:
        return int(scores.argmax())
    sorted_tokens = np.argsort(-scores, kind="stable")
    cumulative_mass = np.exp((scores[sorted_tokens] - scores[sorted_tokens[0]]) / temperature).cumsum()
    nucleus_mass = cumulative_mass[np.searchsorted(cumulative_mass, top_p * cumulative_mass[-1])]
    return int(sorted_tokens[np.searchsorted(cumulative_mass, rng.random() * nucleus_mass)])
