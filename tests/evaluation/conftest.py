import pytest

from predictor.results import Prediction, Suggestion
from predictor.text.normalization import WORD_PATTERN


class FakePredictor:
    """A predictor that suggests from the fixed list `words`, in order, and records the texts it receives."""

    def __init__(self, words):
        self.words = words
        self.received_texts = []

    def predict(self, text, limit, *, exclude, deadline_ms, **options):
        assert deadline_ms is None
        self.received_texts.append(text)
        prefix = next((match[0] for match in WORD_PATTERN.finditer(text) if match.end() == len(text)), "")
        matches = [
            word for word in self.words if word.lower().startswith(prefix.lower()) and word not in exclude
        ]
        return build_prediction(matches[:limit], prefix)

    def phrases(self, text, limit, *, deadline_ms, **options):
        return build_prediction(self.words[:limit], "")

    def letters(self, text, *, deadline_ms, **options):
        self.received_texts.append(text)
        return {" ": 0.5, "a": 0.25, "b": 0.125, "c": 0.125}


def build_prediction(words, prefix):
    suggestions = tuple(Suggestion(word, 0.1) for word in words)
    return Prediction(suggestions, prefix, space_before=False, exact=True, timed_out=False)


@pytest.fixture
def make_predictor():
    return FakePredictor
