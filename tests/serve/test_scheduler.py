"""The order in which work runs, mostly with fake predictors that block until the test releases them."""

import asyncio
import queue
import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest

from predictor import Profile
from predictor.cli.serve import open_session_pool
from predictor.results import Prediction
from predictor.serve.messages import report_error
from predictor.serve.methods import METHODS
from predictor.serve.scheduler import MAX_PENDING_COUNT, Dispatcher, QueueFullError, SessionPool
from tests.serve.backends import TIMEOUT_SECONDS


class FakePredictor:
    """A predictor with no idle work, whose dispatched searches block until `search_gate` is set."""

    def __init__(self):
        self.profile = Profile()
        self.search_gate = threading.Event()
        self.reset_count = 0

    def predict(self, text, *, deadline_ms=None, stop=None):
        assert not stop or self.search_gate.wait(TIMEOUT_SECONDS)
        return Prediction((), "", False, False, timed_out=bool(stop and stop()))

    def idle(self, stop):
        return False

    def reset(self):
        self.reset_count += 1


FAKE_METHODS = {
    name: replace(METHODS[name], function=FakePredictor.predict) for name in ("predict", "phrases")
}


def dispatch_concurrently(requests):
    """Return the responses or exceptions for `requests`, which are all queued before the first one ends.

    Each request is a tuple (method name, session, text).
    """
    predictor = FakePredictor()
    calls = [
        FAKE_METHODS[name].parse_call({"session": session, "text": text, "deadline_ms": None})
        for name, session, text in requests
    ]

    async def dispatch_calls(dispatcher):
        tasks = [asyncio.create_task(dispatcher.dispatch_call(call)) for call in calls]
        await asyncio.sleep(0)
        predictor.search_gate.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    with closing(SessionPool(lambda: predictor, 8)) as sessions, closing(Dispatcher(sessions)) as dispatcher:
        return asyncio.run(dispatch_calls(dispatcher))


def test_with_the_same_text_a_search_supersedes_only_the_same_method_in_its_named_session():
    responses = dispatch_concurrently(
        [
            ("predict", "a", ""),
            ("phrases", "a", ""),
            ("predict", "b", ""),
            ("predict", None, ""),
            ("predict", None, ""),
            ("predict", "a", ""),
        ]
    )
    assert [response["timed_out"] for response in responses] == [True, False, False, False, False, False]


def test_a_new_text_supersedes_every_search_method_in_its_session():
    responses = dispatch_concurrently([("phrases", "a", "I"), ("phrases", "b", "I"), ("predict", "a", "I w")])
    assert [response["timed_out"] for response in responses] == [True, False, False]


def test_a_full_queue_rejects_new_calls_and_completes_the_queued_ones():
    *responses, error = dispatch_concurrently([("predict", None, "")] * (MAX_PENDING_COUNT + 1))
    assert not any(response["timed_out"] for response in responses)
    assert isinstance(error, QueueFullError)


def test_the_primer_and_lexicon_files_are_read_once_for_all_sessions(model, tmp_path):
    (lexicon_path := tmp_path / "words.txt").write_text("pasta")
    (primer_path := tmp_path / "primer.txt").write_text("Ahoy there!")
    with open_session_pool(model.path, 1, tmp_path, "en", primer_path, lexicon_path, capacity=2) as sessions:
        lexicon_path.unlink()
        primer_path.unlink()
        for session in "ab":
            with sessions.acquire_predictor(session) as predictor:
                assert predictor.predict("Some past", deadline_ms=None).words == ["pasta"]


def test_a_new_session_reuses_the_least_recently_used_predictor():
    with closing(SessionPool(FakePredictor, 2)) as sessions:

        def get_predictor(session):
            with sessions.acquire_predictor(session) as predictor:
                return predictor

        first, second = get_predictor("a"), get_predictor("b")
        assert get_predictor("a") is first
        assert get_predictor("c") is second
        assert get_predictor("a") is first
        assert (first.reset_count, second.reset_count) == (0, 1)


def test_idle_work_waits_for_requests_stops_when_done_and_resumes_after_a_profile_change():
    started_steps, step_results = queue.Queue(), queue.Queue()

    def run_idle_step(stop):
        started_steps.put(None)
        return step_results.get(timeout=TIMEOUT_SECONDS)

    def assert_no_step_starts():
        with pytest.raises(queue.Empty):
            started_steps.get(timeout=0.1)

    predictor = FakePredictor()
    predictor.idle = run_idle_step
    with closing(SessionPool(lambda: predictor)) as sessions:
        with sessions.acquire_predictor():
            assert_no_step_starts()
        for has_more_work in (True, True, False):
            started_steps.get(timeout=TIMEOUT_SECONDS)
            step_results.put(has_more_work)
        assert_no_step_starts()
        sessions.run_profile_call(METHODS["block"].parse_call({"word": "tea"}))
        started_steps.get(timeout=TIMEOUT_SECONDS)
        step_results.put(False)


def test_a_request_interrupts_the_running_idle_step():
    stop_results = queue.Queue()

    def run_until_stopped(stop):
        stop_results.put(stop())
        end_time = time.monotonic() + TIMEOUT_SECONDS
        while not stop() and time.monotonic() < end_time:
            time.sleep(0.001)
        stop_results.put(stop())
        return False

    predictor = FakePredictor()
    predictor.idle = run_until_stopped
    with closing(SessionPool(lambda: predictor)) as sessions:
        with sessions.acquire_predictor():
            pass
        assert stop_results.get(timeout=TIMEOUT_SECONDS) is False
        with sessions.acquire_predictor():
            assert stop_results.get_nowait() is True
            predictor.idle = lambda stop: False


def test_an_unexpected_exception_is_logged_without_its_message(caplog):
    try:
        {}["terces"[::-1]]  # reversed, because the traceback quotes this line
    except KeyError as error:
        assert report_error(error) == "internal error (KeyError)"
    assert "test_scheduler.py" in caplog.text
    assert "secret" not in caplog.text
