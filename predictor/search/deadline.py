"""Decides whether a request has time for another forward pass."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

from predictor.engine.kernels import PollCallback

SAFETY_FACTOR = 1.25  # multiplies a latency estimate, which is derived from the fastest passes
# The last measured slowdown scales latency estimates for this long, so that one stall cannot rule out passes
# permanently.
SLOWDOWN_WINDOW_SECONDS = 2.0
PROBE_INTERVAL_REQUESTS = 3  # consecutive requests with no time for a pass, before one tries a single row

type StopCallback = Callable[[], bool] | None


class LatencyEstimator:
    """Estimates the duration of a forward pass from the passes that were measured so far."""

    def __init__(self) -> None:
        self._min_seconds: dict[int, float] = {}  # by row count
        self._slowdown = 1.0
        self._slowdown_expiry = 0.0
        self._requests_since_pass = 0

    def estimate_seconds(self, row_count: int) -> float:
        """Return the expected duration of a pass of `row_count` rows, including any recent slowdown."""
        slowdown = self._slowdown if perf_counter() < self._slowdown_expiry else 1
        return self._estimate_min_seconds(row_count) * slowdown

    def record_pass(self, row_count: int, seconds: float) -> None:
        """Update the estimates with a pass of `row_count` rows that took `seconds`."""
        self._min_seconds[row_count] = min(seconds, self._min_seconds.get(row_count, math.inf))
        self._slowdown = seconds / (self._estimate_min_seconds(row_count) or 1)
        self._slowdown_expiry = perf_counter() + SLOWDOWN_WINDOW_SECONDS
        self._requests_since_pass = 0

    def should_probe(self, remaining_seconds: float) -> bool:
        """Count a request that has no time for a pass, and return whether it should try one row anyway.

        Only a measured pass can correct an estimate that is too high.
        """
        self._requests_since_pass += 1
        min_row_seconds = min((seconds / rows for rows, seconds in self._min_seconds.items()), default=0)
        return self._requests_since_pass >= PROBE_INTERVAL_REQUESTS and remaining_seconds > min_row_seconds

    def _estimate_min_seconds(self, row_count: int) -> float:
        """Return the best-case duration of `row_count` rows, modelled as a fixed cost plus a cost per row."""
        measured = self._min_seconds
        estimate = min((seconds * max(1, row_count / rows) for rows, seconds in measured.items()), default=0)
        if measured and (min_rows := min(measured)) < row_count < (max_rows := max(measured)):
            row_seconds = max(0, measured[max_rows] - measured[min_rows]) / (max_rows - min_rows)
            estimate = min(estimate, measured[min_rows] + row_seconds * (row_count - min_rows))
        return estimate


class Deadline:
    """The time budget of one request.

    Args:
        estimator: Estimates and records the durations of passes.
        timeout_ms: The budget, counted from now. None is unlimited.
        stop: Called before each pass. Returning True expires the deadline.
        poll: Called after each layer of a pass, which it can abort by raising.
    """

    def __init__(
        self,
        estimator: LatencyEstimator,
        timeout_ms: float | None = None,
        stop: StopCallback = None,
        poll: PollCallback = None,
    ) -> None:
        self._estimator, self._stop, self.poll = estimator, stop, poll
        self._end = math.inf if timeout_ms is None else perf_counter() + float(min(timeout_ms, 1e12)) / 1000
        self._is_first_pass = True
        self.is_expired = False  # a pass was rejected, as every later one will be

    @property
    def remaining_seconds(self) -> float:
        return max(0, self._end - perf_counter())

    def limit_rows(self, row_count: int) -> int:
        """Return how many of `row_count` rows the next pass has time for. 0 expires the deadline."""
        if self.is_expired or (self._stop and self._stop()):
            row_count = 0
        elif (remaining := self.remaining_seconds) < math.inf:
            estimate_seconds = self._estimator.estimate_seconds
            fitting = (n for n in range(row_count, 0, -1) if estimate_seconds(n) * SAFETY_FACTOR < remaining)
            row_count = next(fitting, 0) or int(
                self._is_first_pass and self._estimator.should_probe(remaining)
            )
        self._is_first_pass, self.is_expired = False, not row_count
        return row_count

    @contextmanager
    def time_pass(self, row_count: int) -> Iterator[None]:
        """Record the block's duration in the estimator, as a pass of `row_count` rows."""
        start = perf_counter()
        yield
        self._estimator.record_pass(row_count, perf_counter() - start)
