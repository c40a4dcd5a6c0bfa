"""Timing of library calls, and the statistics of those timings."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from predictor import Model, Predictor
from predictor.evaluation.metrics import Metrics
from predictor.evaluation.report import show_progress
from predictor.evaluation.settings import PredictorSettings
from predictor.evaluation.simulator import Line, Query, iter_word_starts, simulate_typing

SLOT_COUNT = 5
LONG_PREFIX_CHARACTERS = 5  # prefixes of this length or more share one row of the report
COOLDOWN_SECONDS = 0.1  # long enough for an idle thread pool to stop spinning


class Timing(NamedTuple):
    """The cost and the result of one query."""

    query: Query
    latency_ms: float
    pass_count: int
    row_count: int  # the total over its forward passes
    words: list[str]
    timed_out: bool = False


def build_warm_predictor(settings: PredictorSettings, model: Model) -> Predictor:
    """Return a predictor on `model`, built from `settings`, that has already answered one query.

    The first query prefills the primer and pages in the weights, which counts as start-up time.
    """
    predictor = settings.build_predictor(model)
    predictor.predict("", deadline_ms=None)
    return predictor


def time_call_ms[Argument](function: Callable[[Argument], object], argument: Argument) -> float:
    """Return the wall-clock time of `function(argument)`, in milliseconds."""
    start_time = time.perf_counter()
    function(argument)
    return (time.perf_counter() - start_time) * 1000


def time_query(predictor: Predictor, query: Query, phrases: bool = False) -> Timing:
    """Return the timing of `predictor.predict` on `query`, with the default deadline."""
    passes_before, rows_before, start_time = predictor.passes, predictor.rows, time.perf_counter()
    prediction = predictor.predict(
        query.text, SLOT_COUNT, history=query.history, taps=query.taps, phrases=phrases
    )
    latency_ms = (time.perf_counter() - start_time) * 1000
    pass_count, row_count = predictor.passes - passes_before, predictor.rows - rows_before
    return Timing(query, latency_ms, pass_count, row_count, prediction.words, prediction.timed_out)


def time_fresh_query(predictor: Predictor, query: Query) -> Timing:
    """Reset `predictor`, so that only its primer is cached, and return the timing of `query`."""
    predictor.reset()
    return time_query(predictor, query)


def time_typing(
    run_query: Callable[[Query], Timing], lines: Iterable[Line], phrases: bool = False
) -> list[Timing]:
    """Simulate typing `lines`, and return the timing that `run_query` gives for each query, in order."""
    timings: list[Timing] = []

    def suggest(query: Query) -> list[str]:
        timings.append(run_query(query))
        return timings[-1].words

    for line in lines:
        list(simulate_typing(iter_word_starts(line), suggest, phrases))
    return timings


def run_interleaved[Item, Result](
    title: str,
    systems: Mapping[str, Callable[[Item], Result]],
    items: Sequence[Item],
    block_size: int,
    cooldown_seconds: float = COOLDOWN_SECONDS,
) -> dict[str, list[Result]]:
    """Run each of `systems` on all `items`, and return the results by system name.

    The systems alternate every `block_size` items, so that all see the same background load. A pause of
    `cooldown_seconds` precedes each block, so that none competes with another's spinning threads. `title`
    labels the progress bar.
    """
    results: dict[str, list[Result]] = {name: [] for name in systems}
    for block in show_progress(list(batched(items, block_size, strict=False)), title):
        for name, system in systems.items():
            time.sleep(cooldown_seconds)
            results[name] += map(system, block)
    return results


def summarize_latencies(latencies_ms: Sequence[float]) -> Metrics:
    """Return the count, median, mean, 95th percentile and maximum of `latencies_ms`."""
    return {
        "queries": len(latencies_ms),
        "median_ms": float(np.median(latencies_ms)),
        "mean_ms": float(np.mean(latencies_ms)),
        "p95_ms": float(np.percentile(latencies_ms, 95)),
        "max_ms": max(latencies_ms),
    }


def summarize_timings(timings: Sequence[Timing]) -> Metrics:
    """Return the latency statistics of `timings`, their mean passes, rows and fill, and the timeout count."""
    return summarize_latencies([timing.latency_ms for timing in timings]) | {
        "passes": float(np.mean([timing.pass_count for timing in timings])),
        "rows": float(np.mean([timing.row_count for timing in timings])),
        "fill": float(np.mean([len(timing.words) / SLOT_COUNT for timing in timings])),
        "timed_out": sum(timing.timed_out for timing in timings),
    }


def summarize_by_prefix_length(timings: Sequence[Timing]) -> Metrics:
    """Group `timings` by the length of the query's prefix, and return the summary of each group."""
    groups = defaultdict(list)
    for timing in timings:
        length = len(timing.query.prefix)
        label = str(length) if length < LONG_PREFIX_CHARACTERS else f"{LONG_PREFIX_CHARACTERS}+"
        groups[label].append(timing)
    return {label: summarize_timings(groups[label]) for label in sorted(groups)}
