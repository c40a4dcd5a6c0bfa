"""Deadlines on a fake clock, which each pass of the real model advances by 10 ms plus 1 ms a row."""

import pytest

from predictor import Predictor
from predictor.engine.context import Context
from predictor.search import deadline

LONG_TEXT = "The bus was late again, so we sat in the shelter and counted red cars. " * 8 + "Then we w"


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    evaluate = Context.evaluate_distributions

    def evaluate_slowly(self, cells, *arguments):
        now[0] += (10 + len(cells)) / 1000
        return evaluate(self, cells, *arguments)

    monkeypatch.setattr(Context, "evaluate_distributions", evaluate_slowly)
    monkeypatch.setattr(deadline, "perf_counter", lambda: now[0])
    return now


@pytest.mark.parametrize("deadline_ms", [0, 5, 30, 60, 100, 150, 200, 300])
@pytest.mark.parametrize("text", ["Could we try the ", LONG_TEXT])
def test_no_pass_starts_that_would_overrun(model, clock, text, deadline_ms):
    predictor = Predictor(model)
    start = clock[0]
    result = predictor.predict(text, deadline_ms=deadline_ms)
    assert clock[0] - start <= deadline_ms / 1000
    assert result.timed_out or result == Predictor(model).predict(text, deadline_ms=None)
    assert not (result.timed_out and result.exact)


def test_an_interrupted_prefill_keeps_its_progress(model, clock):
    predictor = Predictor(model)
    results = [predictor.predict(LONG_TEXT, deadline_ms=100) for _ in range(8)]
    assert results[0].timed_out
    assert results[-1] == Predictor(model).predict(LONG_TEXT, deadline_ms=None)


def test_a_stopped_search_returns_the_best_words_so_far(predictor):
    passes = predictor.passes
    result = predictor.predict("Could we try the ", stop=lambda: predictor.passes > passes)
    assert result.timed_out
    assert len(result.words) == 5


def test_a_slowdown_raises_the_estimate_until_its_window_expires(clock):
    estimator = deadline.LatencyEstimator()
    for seconds in [0.01] + [0.25] * 50:
        with deadline.Deadline(estimator).time_pass(8):
            clock[0] += seconds
    assert not deadline.Deadline(estimator, 300).limit_rows(8)
    clock[0] += deadline.SLOWDOWN_WINDOW_SECONDS
    assert deadline.Deadline(estimator, 50).limit_rows(8) == 8
    assert 8 < deadline.Deadline(estimator, 50).limit_rows(48) < 48


@pytest.mark.parametrize("deadline_ms", [12, 16, 30])
def test_a_deadline_that_fits_only_a_small_pass_gets_words(model, clock, deadline_ms):
    predictor = Predictor(model)
    results = [predictor.predict("Could we try the ", deadline_ms=deadline_ms) for _ in range(20)]
    assert len(results[-1].words) == 5
