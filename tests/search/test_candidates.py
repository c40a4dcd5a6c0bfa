"""The search with the real `CandidateSet`, against brute force on synthetic models."""

import random
from collections import defaultdict
from dataclasses import replace
from itertools import product

from predictor import Profile
from predictor.language.language import ScoringConfig, load_language
from predictor.language.lexicon import Lexicon, build_lexicon_arrays
from predictor.request import Request
from predictor.search.beam_search import MIN_RELATIVE_SCORE, find_top_words
from predictor.search.candidates import CandidateSet
from predictor.search.query import Query
from predictor.search.token_index import LanguageIndex
from predictor.spelling import error_model
from predictor.spelling.key_events import parse_taps
from predictor.text.normalization import WORD_PATTERN, normalize_word
from tests.search.synthetic import LAYOUT, LETTERS, PHONETIC_RULES, TAPS, SyntheticModel, build_path_tree

TEXTS = ["".join(letters) for n in (1, 2, 3, 4) for letters in product(LETTERS, repeat=n)]


def build_random_candidates(model, limit):
    """Return a `CandidateSet` with words from every source, and those of its words that are tokenized."""
    rng = random.Random(model.seed)
    texts = rng.sample(TEXTS, 70)
    words, names, context_words, user_words = texts[:25], texts[25:50], texts[50:60], texts[60:]
    dictionary = Lexicon(dict(build_lexicon_arrays({word: 10 ** rng.uniform(-6, 0) for word in words})))
    scoring = rng.choice([ScoringConfig(), ScoringConfig(frequency=0.02, rarity=0.4, corrections=0.05)])
    language = replace(
        load_language(),
        dictionary=dictionary,
        lexicon=dictionary,
        phonetic_rules=PHONETIC_RULES,
        scoring=scoring,
    )
    profile = Profile()
    for word in user_words:
        profile.allow(word)
    for _ in range(3):
        profile.learn(" ".join(rng.sample(words, 2)))
    profile.block(rng.choice(words))
    prefix = "".join(rng.choices(LETTERS, k=rng.randrange(4)))
    taps = parse_taps(rng.choices(TAPS, k=rng.choice([0, 0, 1, 2])))
    request = Request(f"So {prefix}", limit, taps=taps, keys=LAYOUT, exclude=tuple(rng.sample(texts, 3)))
    index = LanguageIndex(
        model.tokenize_lexicon(dictionary, language.rarity_weights),
        model.tokenize_lexicon(Lexicon.from_words(map(str.title, names))),
    )
    query = Query.from_request(request, language, profile)
    candidates = CandidateSet(query, index, model.tokenize_lexicon, Lexicon.from_words(context_words), [], {})
    return candidates, words + names + context_words


def test_brute_force_confirms_exact_results_with_the_real_weights(monkeypatch):
    monkeypatch.setattr(error_model, "MAX_CORRECTION_COUNT", 3)  # so that some corrections are left out
    exact_count = 0
    for seed in range(100):
        model, limit = SyntheticModel(seed), 1 + seed % 5
        candidates, tokenized_words = build_random_candidates(model, limit)
        tree = build_path_tree(model, candidates.build_word_tree(), None, candidates.partial_characters)
        result = find_top_words(tree, candidates, limit, rows_per_pass=11)

        masses = defaultdict(float)
        for text, mass in model.enumerate_texts(has_leading_space=True).items():
            masses[normalize_word(text)] += mass * bool(WORD_PATTERN.fullmatch(text))
        masses |= {
            word: model.compute_canonical_mass(word, has_leading_space=True) for word in tokenized_words
        }
        scores = {
            word: weight * masses[word] + candidates.biases.get(word, 0)
            for word in {*masses, *candidates.biases}
            if (weight := candidates.get_weight(word))
        }
        top_scores = sorted(scores.values(), reverse=True)[:limit]
        if result.is_exact and top_scores and top_scores[0] > 1e-8:  # brute force stops at 1e-12
            assert all(scored.score <= scores[scored.word] * 1.00001 + 1e-10 for scored in result.words), seed
            expected = [score for score in top_scores if score >= MIN_RELATIVE_SCORE * top_scores[0]]
            assert [scores[scored.word] for scored in result.words] == expected, seed  # ties go either way
            exact_count += 1
    assert exact_count > 80
