"""Scheduling of work on the model.

`SessionPool` gives each session its own `Predictor`, and prefills prompts between requests. Every protocol
uses it. `Dispatcher` adds the queues of the HTTP server, whose requests arrive concurrently.
"""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

from predictor import Predictor
from predictor.errors import PredictorError
from predictor.serve.messages import Json, report_error
from predictor.serve.methods import Call

# The time from the end of a request to the start of idle work. By then the response has been written, and a
# client that sends several requests for one keystroke has sent the next.
IDLE_DELAY_SECONDS = 0.008
MAX_PENDING_COUNT = 48  # twelve keyboards with four requests in flight each


class SessionPool:
    """The predictors of the most recently used sessions, and a thread that runs their idle work.

    Requests without a session name share the session `None`.

    Args:
        create_predictor: Returns a new predictor. All predictors must share one profile.
        capacity: The maximum number of predictors.
    """

    def __init__(self, create_predictor: Callable[[], Predictor], capacity: int = 1) -> None:
        first_predictor = create_predictor()
        first_predictor.predict("")  # a backend is ready only once the weights are paged in
        self.profile = first_predictor.profile
        self._create_predictor = create_predictor
        self._capacity = capacity

        self._model_lock = threading.Lock()  # held by a request or one idle step; guards the next three
        self._unassigned_predictor: Predictor | None = first_predictor  # goes to the first session
        self._predictors = OrderedDict[str | None, Predictor]()  # least recently used first
        self._idle_work_stack: list[Predictor] = []  # predictors with idle work left; most recent last

        self._condition = threading.Condition()  # guards the next three
        self._request_count = 0  # running or waiting
        self._idle_start_time = 0.0
        self._is_closed = False

        self._idle_thread = threading.Thread(target=self._run_idle_loop, name="idle", daemon=True)
        self._idle_thread.start()

    @contextmanager
    def acquire_predictor(self, session: str | None = None) -> Iterator[Predictor]:
        """Yield the predictor of `session`, with exclusive use of the model until the block ends.

        An idle step that is in progress is interrupted first.
        """
        with self._suspend_idle_work(), self._model_lock:
            predictor = self._assign_predictor(session)
            self._idle_work_stack = [other for other in self._idle_work_stack if other is not predictor]
            self._idle_work_stack.append(predictor)
            yield predictor

    def run_profile_call(self, call: Call) -> Json:
        """Run `call` on the shared profile, and return its response.

        The call does not hold the model lock, so a long import delays no prediction.
        """
        with self._suspend_idle_work():
            response = call.run(self.profile)
            with self._model_lock:  # the user's sentences in every session's prompt may have changed
                self._idle_work_stack = list(self._predictors.values())
        return response

    def close(self) -> None:
        """Stop the idle thread, and wait for it to exit."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        self._idle_thread.join()

    def _assign_predictor(self, session: str | None) -> Predictor:
        """Return the predictor of `session`. At capacity, a new session evicts the least recently used."""
        if session in self._predictors:
            self._predictors.move_to_end(session)
            return self._predictors[session]
        if len(self._predictors) < self._capacity:
            predictor = self._unassigned_predictor or self._create_predictor()
            self._unassigned_predictor = None
        else:  # reusing the evicted predictor keeps its allocated memory and its prefilled primer
            _, predictor = self._predictors.popitem(last=False)
            predictor.reset()
        self._predictors[session] = predictor
        return predictor

    @contextmanager
    def _suspend_idle_work(self) -> Iterator[None]:
        """Interrupt idle work, and keep it suspended until `IDLE_DELAY_SECONDS` after the block ends."""
        with self._condition:
            self._request_count += 1
        try:
            yield
        finally:
            with self._condition:
                self._request_count -= 1
                self._idle_start_time = time.monotonic() + IDLE_DELAY_SECONDS
                self._condition.notify()

    def _run_idle_loop(self) -> None:
        """Run idle steps between requests, most recently used predictor first, until the pool is closed."""
        while self._wait_until_idle():
            with self._model_lock:
                if not self._request_count and not self._run_idle_step(self._idle_work_stack[-1]):
                    self._idle_work_stack.pop()

    def _wait_until_idle(self) -> bool:
        """Block until there is idle work and no request, and return True. Return False once closed."""
        with self._condition:
            while not self._is_closed:
                if self._request_count or not self._idle_work_stack:
                    self._condition.wait()
                elif (remaining_seconds := self._idle_start_time - time.monotonic()) > 0:
                    self._condition.wait(remaining_seconds)
                else:
                    return True
            return False

    def _run_idle_step(self, predictor: Predictor) -> bool:
        """Run at most one forward pass of idle work on `predictor`, and return whether work may remain."""
        try:
            return predictor.idle(stop=lambda: self._request_count > 0)
        except Exception as error:  # idle work is optional, and the next request reports a persistent error
            report_error(error)
            return False


class QueueFullError(PredictorError):
    """The dispatcher already has `MAX_PENDING_COUNT` unfinished calls."""

    code = "busy"


class Dispatcher:
    """Runs an event loop's calls on two worker threads: one for the sessions, and one for the profile.

    It is not thread-safe: only the event loop's thread may use it.
    """

    def __init__(self, sessions: SessionPool) -> None:
        self._sessions = sessions
        # One search already uses every core, so searches run one at a time.
        self._session_executor = ThreadPoolExecutor(1, "search")
        self._profile_executor = ThreadPoolExecutor(1, "profile")
        # The unfinished session calls, each under an event that is set when a newer call supersedes it.
        self._session_calls: dict[threading.Event, Call] = {}
        self._pending_count = 0

    async def dispatch_call(self, call: Call) -> Json:
        """Queue `call`, and return its response. Raise `QueueFullError` if too many calls are pending."""
        if self._pending_count >= MAX_PENDING_COUNT:
            raise QueueFullError(f"{MAX_PENDING_COUNT} requests are already waiting; try again later")
        self._pending_count += 1
        try:
            if call.method.uses_profile:
                # Turning learning off must reach an import that is running, so it bypasses the queue.
                executor = None if call.arguments.get("learning") is False else self._profile_executor
                return await _run_in_executor(executor, lambda: self._sessions.run_profile_call(call))
            return await self._dispatch_session_call(call)
        finally:
            self._pending_count -= 1

    async def get_profile_status(self) -> str:
        """Return "ok", or the reason why the profile cannot be read or written. This bypasses the queues."""
        return await _run_in_executor(None, lambda: self._sessions.profile.trouble or "ok")

    def close(self) -> None:
        """Cancel the queued calls, and wait for the running ones to finish."""
        self._session_executor.shutdown(cancel_futures=True)
        self._profile_executor.shutdown(cancel_futures=True)

    async def _dispatch_session_call(self, call: Call) -> Json:
        """Stop the calls that `call` supersedes, then run it in its session and return its response."""
        for event, earlier_call in self._session_calls.items():
            if call.supersedes(earlier_call):
                event.set()
        superseded = threading.Event()
        # The deadline starts now, so that it includes the time in the queue.
        deadline_ms = call.arguments.get("deadline_ms")
        deadline_time = math.inf if deadline_ms is None else time.monotonic() + deadline_ms / 1000

        def should_stop() -> bool:
            return superseded.is_set() or time.monotonic() > deadline_time

        def run_call() -> Json:
            with self._sessions.acquire_predictor(call.session) as predictor:
                return call.run(predictor, should_stop)

        self._session_calls[superseded] = call
        try:
            return await _run_in_executor(self._session_executor, run_call)
        finally:
            del self._session_calls[superseded]


async def _run_in_executor[T](executor: Executor | None, function: Callable[[], T]) -> T:
    """Return the result of `function`, run on `executor`. None selects the event loop's default."""
    import asyncio  # slow to import, and only the HTTP server needs it

    return await asyncio.get_running_loop().run_in_executor(executor, function)
