"""Test each supported model variant end to end, from a generated GGUF file to logits and word predictions."""

import numpy as np
import pytest

from predictor import Model, Predictor
from predictor.search.token_index import is_boundary
from tests.reference import get_logit_tolerance, run_float_forward
from tests.tiny import SENTENCES, write_tiny

pytestmark = pytest.mark.usefixtures("home")

WORDS = ["in", "is", "it"]  # short, because a random model spreads probability over every casing


@pytest.mark.parametrize(
    "variant",
    [
        {"tokenizer": "spm", "tied": False, "rope_scaling": True},
        {"quant": "Q4_0", "kv_heads": 1},
        {"quant": "BF16", "kv_heads": 4, "head_dim": 24},
    ],
    ids=str,
)
def test_logits_match_the_float_reference(tmp_path, variant):
    path = write_tiny(tmp_path / "m.gguf", **variant)
    model = Model.load(path, threads=1)
    tokens = [model.bos, *model.encode(SENTENCES[1])]
    logits = model.context().process_chunks([tokens[: end + 1] for end in range(len(tokens))])
    expected = run_float_forward(path, tokens)
    assert (np.array(logits) - expected).std() < max(0.05, get_logit_tolerance(model.kernel)) * expected.std()


def iter_tokenizations(text, pieces):
    """Yield every token sequence whose `pieces` concatenate to the bytes `text`, ignoring case."""
    if not text:
        yield []
    for token, piece in enumerate(pieces):
        if piece and text.startswith(piece.lower()):
            yield from ([token, *rest] for rest in iter_tokenizations(text[len(piece) :], pieces))


def compute_reference_probability(path, context, word, pieces):
    """Return the probability of `word` and then a boundary after `context`, under the float reference."""
    boundary_mask = list(map(is_boundary, pieces))
    word_probability = 0.0
    for tokens in iter_tokenizations(f" {word}".encode(), pieces):
        probabilities = np.exp(run_float_forward(path, context + tokens)[len(context) - 1 :])
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        word_probability += (
            probabilities[range(len(tokens)), tokens].prod() * probabilities[-1, boundary_mask].sum()
        )
    return word_probability


@pytest.mark.parametrize("tokenizer", ["bpe", "spm"])
def test_word_ranking_matches_the_float_reference(tmp_path, tokenizer):
    path = write_tiny(tmp_path / "m.gguf", tokenizer=tokenizer, tied=False)
    model = Model.load(path, threads=1)
    context, pieces = [model.bos, *model.encode("\nThe kettle")], model.tokenizer.get_pieces()
    expected_probabilities = {
        word: compute_reference_probability(path, context, word, pieces) for word in WORDS
    }
    predictor = Predictor(model=model, primer="", lexicon=WORDS)
    predicted_words = [word.lower() for word in predictor.predict("The kettle i", deadline_ms=None).words]
    assert len(predicted_words) >= 2  # the least probable word may be below the minimum score
    assert (
        predicted_words == sorted(WORDS, key=expected_probabilities.get, reverse=True)[: len(predicted_words)]
    )
