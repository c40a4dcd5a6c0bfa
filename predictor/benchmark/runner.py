"""Reads the input files of `predictor bench`, and runs the selected measurements."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from predictor.benchmark import backends, latency, processes, stress
from predictor.benchmark.report import get_cpu_name
from predictor.errors import InputError
from predictor.evaluation.datasets import QueryDataset, TextDataset, read_dataset
from predictor.evaluation.metrics import Metrics
from predictor.evaluation.report import show_progress
from predictor.evaluation.settings import PredictorSettings
from predictor.evaluation.simulator import Line, Query, iter_word_starts
from predictor.language.language import DEFAULT_LANGUAGE

DEFAULT_MESSAGES_PATH = Path(__file__).with_name("messages.txt")


def read_inputs(
    paths: Sequence[Path], every: int, language: str = DEFAULT_LANGUAGE
) -> tuple[list[Line], list[Query]]:
    """Return (lines to type, queries to time after a reset), taking one in `every` from the files `paths`.

    Without a text file, the lines are built-in messages. Without a query file, there is one query for each
    word of the lines, with prefixes of varying length.
    """
    lines: list[Line] = []
    queries: list[Query] = []
    for path in paths:
        match read_dataset(path):
            case TextDataset() as dataset:
                lines += (line._replace(language=language) for line in dataset.sample_lines(every))
            case QueryDataset(cases):
                queries += [case.build_query("natural") for _, case in cases[::every]]
            case _:
                raise InputError(f"{path} is neither a text file nor a query file")
    if not lines:
        lines, _ = read_inputs([DEFAULT_MESSAGES_PATH], every, language)
    if not queries:
        word_starts = (start for line in lines for start in iter_word_starts(line))
        for index, start in enumerate(word_starts):
            prefix_length = index % min(latency.LONG_PREFIX_CHARACTERS, len(start.target))
            queries.append(start._replace(prefix=start.target[:prefix_length]))
    return lines, queries


def run_benchmark(
    paths: Sequence[Path],
    settings: PredictorSettings,
    *,
    every: int,
    transports: Sequence[str],
    pause_ms: int | None,
    scenarios: Sequence[str],
    keystroke_count: int,
) -> Metrics:
    """Return the latency, start-up time and memory of the predictor that `settings` describes.

    Args:
        paths: Text files to type, and query files to time after a reset.
        every: The sampling stride: one line or query in `every` is used.
        transports: The backends whose overhead is also measured.
        pause_ms: If given, `transports` are also measured with this pause after each key.
        scenarios: The values of `--stress` that are also run.
        keystroke_count: The length of the session in the "memory" scenario.
    """
    lines, fresh_queries = read_inputs(paths, every, settings.language)
    model = settings.load_model()
    predictor = latency.build_warm_predictor(settings, model)
    fresh_timings = [
        latency.time_fresh_query(predictor, query) for query in show_progress(fresh_queries, "fresh")
    ]
    typing_timings = latency.time_typing(
        partial(latency.time_query, predictor), show_progress(lines, "typing")
    )
    typing_queries = [timing.query for timing in typing_timings]
    metrics: Metrics = {
        "latency": {
            "fresh": latency.summarize_timings(fresh_timings),
            "typing": latency.summarize_timings(typing_timings),
        },
        "fresh_by_prefix_length": latency.summarize_by_prefix_length(fresh_timings),
        "typing_by_prefix_length": latency.summarize_by_prefix_length(typing_timings),
    }
    with settings.use_temporary_profile() as subprocess_settings:
        metrics["process"] = processes.measure_startup(subprocess_settings)
        metrics["process"] |= processes.measure_session_memory(subprocess_settings, typing_queries)
        if transports:
            metrics["unpaced"] = {
                transport: backends.measure_overhead(
                    transport, subprocess_settings, predictor, typing_queries
                )
                for transport in transports
            }
        if pause_ms:
            metrics["paced"] = {
                transport: backends.measure_paced_typing(
                    transport, subprocess_settings, predictor, typing_queries, pause_ms
                )
                for transport in transports
            }
        if "verbs" in scenarios:
            metrics["requests"] = stress.measure_requests(predictor, subprocess_settings, fresh_queries)
        if "long-text" in scenarios:
            metrics["long_text"] = stress.measure_long_text(predictor, typing_queries)
        if "busy-core" in scenarios:
            metrics["busy_core"] = stress.measure_busy_core(predictor, fresh_queries)
        if "memory" in scenarios:
            metrics["memory"] = stress.measure_memory_growth(
                subprocess_settings, typing_queries, keystroke_count
            )
        if "idle" in scenarios:
            metrics["idle"] = stress.measure_idle_cpu(subprocess_settings, typing_queries)
    if "features" in scenarios:
        metrics["features"] = stress.measure_features(
            [latency.build_warm_predictor(settings, model) for _ in range(4)], lines
        )
        metrics["verbs"] = stress.measure_phrases_method(predictor, fresh_queries)
    if "learning" in scenarios:
        metrics["learning"] = stress.measure_learning()
    metrics["settings"] = settings.describe(model) | {
        "cpu": get_cpu_name(),
        "every": every,
        "pause_ms": pause_ms,
    }
    metrics["latencies_ms"] = {
        "fresh": [timing.latency_ms for timing in fresh_timings],
        "typing": [timing.latency_ms for timing in typing_timings],
    }
    return metrics
