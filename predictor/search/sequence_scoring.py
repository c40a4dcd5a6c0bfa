"""Computes the model's probability of given texts, for `rank` and for word segmentations."""

import math
from collections.abc import Sequence
from itertools import batched, zip_longest

from predictor._kernels.tree import decode_probability
from predictor.model.tokenizer import Tokenizer
from predictor.search.deadline import Deadline
from predictor.search.distribution_cache import DistributionCache, NextTokenDistribution
from predictor.search.token_index import TokenPath, list_casings
from predictor.text.normalization import normalize_apostrophes

MAX_SCORED_TOKENS = 24  # of one text; later tokens are ignored
PATHS_PER_BATCH = 16
MIN_CASING_CONTRIBUTION = 0.01  # a casing is skipped if it cannot add this fraction to its text's total


def compute_text_probabilities(
    cache: DistributionCache,
    tokenizer: Tokenizer,
    texts: Sequence[str],
    has_leading_space: bool,
    deadline: Deadline,
) -> list[float]:
    """Return the probability of each of `texts` and then a boundary, summed over its likely casings.

    The texts follow the prompt of `cache`. Any that `deadline` leaves unscored get 0.
    """
    totals = [0.0] * len(texts)
    if not (texts and (root := cache.evaluate([()], deadline))):
        return totals

    def get_probability(distribution: NextTokenDistribution, token: int) -> float:
        return decode_probability(distribution.probabilities[cache.pieces.columns[token]])

    def rank_casings(text: str) -> list[tuple[float, TokenPath]]:
        """Return (first token's probability, which is an upper bound; path) for each casing, best first."""
        casings = (" " * has_leading_space + casing for casing in list_casings(text) if text)
        paths = (tuple(tokenizer.encode_continuation(casing)[:MAX_SCORED_TOKENS]) for casing in casings)
        return sorted(((get_probability(root[()], path[0]), path) for path in paths if path), reverse=True)

    ranked_casings = [rank_casings(normalize_apostrophes(text).strip()) for text in texts]
    for casings in zip_longest(*ranked_casings, fillvalue=(0.0, ())):  # every text's best casing comes first
        indexed_paths = [
            (index, path)
            for index, (upper_bound, path) in enumerate(casings)
            if upper_bound > MIN_CASING_CONTRIBUTION * totals[index]
        ]
        for batch in batched(indexed_paths, PATHS_PER_BATCH, strict=False):
            prefixes = {path[: length + 1] for _, path in batch for length in range(len(path))}
            if (distributions := cache.evaluate(sorted(prefixes), deadline)) is None:
                return totals
            distributions |= root
            for index, path in batch:
                factors = (get_probability(distributions[path[:i]], token) for i, token in enumerate(path))
                totals[index] += math.prod(factors) * distributions[path].boundary_probability
    return totals
