import pytest

from predictor.search.letters import compute_letter_masses, normalize_masses
from predictor.text.normalization import WORD_PATTERN, decompose_word
from tests.search.synthetic import FakeCandidates, SyntheticModel

LETTERS = "abcdefghijklmnopqrstuvwxyz"
ALPHABET = LETTERS + "' "


@pytest.mark.parametrize("prefix", ["", "a", "sb", "a'"])
@pytest.mark.parametrize("seed", range(12))
def test_brute_force_confirms_letters_to_within_the_frontier_mass(seed, prefix):
    model, has_leading_space = SyntheticModel(seed), seed % 4 > 0
    masses, frontier_mass = compute_letter_masses(
        FakeCandidates().build_tree(model), prefix, has_leading_space, LETTERS
    )
    expected = dict.fromkeys(ALPHABET, 0.0)

    def visit(path, data, mass):
        """Extend `path` until it shows the character after the prefix, and add its mass to that."""
        text = decompose_word(data.decode(errors="ignore"))
        if text.startswith(prefix) and len(text) > len(prefix):
            expected[text[len(prefix)]] += mass
        elif prefix.startswith(text):
            probabilities = model.get_probabilities(path).astype(float)
            if text == prefix and WORD_PATTERN.fullmatch(data.decode(errors="replace")):
                expected[" "] += mass * probabilities[model.boundary_mask].sum()
            for token, piece in enumerate(model.vocabulary if len(path) < model.depth else []):
                is_successor = (
                    piece.startswith(b" ")
                    if has_leading_space and not path
                    else not model.boundary_mask[token]
                )
                is_valid_utf8 = data.endswith(b"\xc3") == piece.startswith(b"\xa9")
                if is_successor and is_valid_utf8 and b"." not in piece:
                    visit((*path, token), data + piece.removeprefix(b" "), mass * probabilities[token])

    visit((), b"", 1.0)
    missing = [expected[letter] - masses[letter] for letter in ALPHABET]
    assert min(missing) > -1e-6
    assert sum(missing) <= frontier_mass + 1e-6
    assert frontier_mass <= 0.02 * sum(masses.values())


@pytest.mark.parametrize("masses", [{}, {"t": 3e-9, " ": 1e-9}])
def test_smoothing_leaves_no_zero_and_sums_to_one(masses):
    letters = normalize_masses(dict.fromkeys(ALPHABET, 0.0) | masses)
    assert sum(letters.values()) == pytest.approx(1)
    assert min(letters.values()) > 0
