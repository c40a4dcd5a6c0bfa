"""Compares whole queries: a `predict` call against the time that Switchify's search spends in llama.cpp."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from peers.llama import LlamaContext
from peers.switchify import SwitchifySearch
from predictor import Predictor
from predictor.benchmark.latency import (
    SLOT_COUNT,
    Timing,
    run_interleaved,
    summarize_timings,
    time_fresh_query,
    time_query,
    time_typing,
)
from predictor.evaluation.metrics import Metrics
from predictor.evaluation.simulator import Line, Query

PEER_NAME = "llama.cpp"
# Queries or lines that are timed on one system before switching to the other.
BLOCK_QUERY_COUNT, BLOCK_LINE_COUNT = 16, 2
SELECTION_QUERY_COUNT = 32  # the sample on which llama.cpp's attention setting is selected
WEIGHT_READ_REPEAT_COUNT = 25


def select_fastest_peer(llamas: Sequence[LlamaContext], queries: Sequence[Query]) -> SwitchifySearch:
    """Return Switchify's search on the one of `llamas` with the lowest median latency on some `queries`."""
    peers = {str(i): SwitchifySearch(llama) for i, llama in enumerate(llamas)}
    sample = queries[:: max(1, len(queries) // SELECTION_QUERY_COUNT)]
    systems = {name: partial(_time_fresh_peer_query, peer) for name, peer in peers.items()}
    timings = run_interleaved("attention", systems, sample, block_size=4)
    return peers[
        min(peers, key=lambda name: statistics.median(timing.latency_ms for timing in timings[name]))
    ]


def compare_fresh_queries(peer: SwitchifySearch, predictor: Predictor, queries: Sequence[Query]) -> Metrics:
    """Return the latency and hit rate of `peer` and of `predictor` on `queries`, each after a reset."""
    systems = {
        PEER_NAME: partial(_time_fresh_peer_query, peer),
        predictor.model.kernel: partial(time_fresh_query, predictor),
    }
    timings = run_interleaved("fresh", systems, queries, BLOCK_QUERY_COUNT)
    table = _build_speedup_table(timings, "median", "p95")
    for name, row in table.items():
        row["hit_rate"] = statistics.fmean(map(_is_hit, timings[name]))
    return table


def compare_typing(peer: SwitchifySearch, predictor: Predictor, lines: Sequence[Line]) -> Metrics:
    """Return the latency and keystroke savings of `peer` and of `predictor` while `lines` are typed.

    Each system has its own simulated typist, who picks a word as soon as that system offers it.
    """

    def time_line(run_query: Callable[[Query], Timing], line: Line) -> list[Timing]:
        return time_typing(run_query, [line])

    systems = {
        PEER_NAME: partial(time_line, partial(_time_peer_query, peer)),
        predictor.model.kernel: partial(time_line, partial(time_query, predictor)),
    }
    timings = {
        name: [timing for line_timings in timings_by_line for timing in line_timings]
        for name, timings_by_line in run_interleaved("typing", systems, lines, BLOCK_LINE_COUNT).items()
    }
    table = _build_speedup_table(timings, "mean")
    for name, row in table.items():
        row["savings"] = _compute_savings(timings[name])
    return table


def measure_stages(predictor: Predictor, lines: Sequence[Line], queries: Sequence[Query]) -> Metrics:
    """Return the mean milliseconds per query in each stage, for fresh `queries` and for typing `lines`.

    `bandwidth_limit` is the time that a query's passes would take if they only read the weights.
    """
    model = predictor.model
    workloads: dict[str, Callable[[], list[Timing]]] = {
        "fresh": lambda: [time_fresh_query(predictor, query) for query in queries],
        "typing": lambda: time_typing(partial(time_query, predictor), lines),
    }
    table = {}
    for name, run_workload in workloads.items():
        start_seconds = model.get_stage_seconds()
        timings = run_workload()
        stage_ms = {
            stage: 1000 * (seconds - start_seconds[stage]) / len(timings)
            for stage, seconds in model.get_stage_seconds().items()
        }
        total_ms = statistics.fmean(timing.latency_ms for timing in timings)
        mean_pass_count = statistics.fmean(timing.pass_count for timing in timings)
        read_ms = 1000 * statistics.median(model.time_weight_read() for _ in range(WEIGHT_READ_REPEAT_COUNT))
        table[name] = stage_ms | {
            "search": total_ms - sum(stage_ms.values()),
            "total": total_ms,
            "bandwidth_limit": mean_pass_count * read_ms,
        }
    return table


def _time_peer_query(peer: SwitchifySearch, query: Query) -> Timing:
    """Return the timing of `query` on `peer`, counting only the time inside `llama_decode`."""
    llama = peer.llama
    start_seconds, passes_before, rows_before = llama.decode_seconds, llama.pass_count, llama.row_count
    words = peer.predict(query.before, query.prefix, SLOT_COUNT)
    latency_ms = 1000 * (llama.decode_seconds - start_seconds)
    pass_count, row_count = llama.pass_count - passes_before, llama.row_count - rows_before
    return Timing(query, latency_ms, pass_count, row_count, words, peer.timed_out)


def _time_fresh_peer_query(peer: SwitchifySearch, query: Query) -> Timing:
    peer.reset()
    return _time_peer_query(peer, query)


def _build_speedup_table(timings: Mapping[str, Sequence[Timing]], *statistic_names: str) -> Metrics:
    """Return each system's summary of `timings`, with its speedup over the peer in `statistic_names`."""
    table = {system: summarize_timings(values) for system, values in timings.items()}
    for row in table.values():
        row |= {
            f"{name}_speedup": table[PEER_NAME][f"{name}_ms"] / row[f"{name}_ms"] for name in statistic_names
        }
    return table


def _is_hit(timing: Timing) -> bool:
    return timing.query.find_target_rank(timing.words) is not None


def _compute_savings(timings: Sequence[Timing]) -> float:
    """Return the keystroke savings of the typing session that `timings` records.

    One key follows each query, and a word that was never offered costs one more key for its space.
    """
    unaided_key_count = sum(len(timing.query.target) + 1 for timing in timings if not timing.query.prefix)
    missed_word_count = sum(
        len(timing.query.prefix) == len(timing.query.target) - 1 and not _is_hit(timing) for timing in timings
    )
    return 1 - (len(timings) + missed_word_count) / unaided_key_count
