"""The optional scenarios of `predictor bench --stress`."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import accumulate, cycle, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from predictor import Predictor, Profile
from predictor.benchmark.backends import NATIVE_CONNECTORS, connect_backend
from predictor.benchmark.latency import (
    Timing,
    run_interleaved,
    summarize_latencies,
    summarize_timings,
    time_call_ms,
    time_fresh_query,
    time_query,
    time_typing,
)
from predictor.benchmark.processes import get_cpu_seconds, sample_memory, spawn_busy_process
from predictor.evaluation.metrics import Metrics
from predictor.evaluation.report import show_progress
from predictor.evaluation.settings import PredictorSettings
from predictor.evaluation.simulator import GROUPED_LAYOUTS, GroupedTaps, Line, Query
from predictor.language.language import load_language
from predictor.request import MAX_CANDIDATES, MAX_LIMIT
from predictor.text.normalization import extract_words
from predictor.text.parser import USER_SPEAKER
from predictor.text_files import read_text

# This text is longer than the context window, and ends in a short sentence.
PASSAGE_PATH = Path(__file__).with_name("passage.txt")
FOUR_KEY_TAPS = GroupedTaps(GROUPED_LAYOUTS["four"])

# Lines or queries that are timed in one condition before switching to the next.
FEATURE_BLOCK_LINE_COUNT = 2
PHRASES_BLOCK_QUERY_COUNT = 16
BUSY_CORE_BLOCK_QUERY_COUNT = 20

REQUEST_SAMPLE_COUNT = 9  # just enough for a median, since the largest requests take much of a second
HISTORY_TURN_COUNT = 20  # turns that precede the first timed line of a conversation
SHORT_CONTEXT_CHARACTERS, LONG_CONTEXT_CHARACTERS = 20, 2000
IDLE_WARMUP_QUERY_COUNT = 20
IDLE_SECONDS = 5
SENTENCE_WORD_COUNT = 10
NAME_STRIDE = 50  # one word in this many of the synthetic vocabulary is an out-of-vocabulary name


class BenchmarkRequest(NamedTuple):
    label: str  # the name of its row in the report
    method: str
    fields: dict[str, Any]


def build_requests(query: Query) -> list[BenchmarkRequest]:
    """Return small and large requests for every prediction method, each based on the text of `query`."""
    passage = read_text(PASSAGE_PATH).strip() + " "
    words = list(dict.fromkeys(extract_words(passage)))
    turns = zip(cycle(("partner", USER_SPEAKER)), cycle(passage.strip().split(". ")))
    history = [{"speaker": speaker, "text": text} for speaker, text in islice(turns, 1000)]
    taps = [FOUR_KEY_TAPS.find_key(letter) for letter in query.target[:4].lower()]
    fields = {"text": query.text}
    requests: list[tuple[str, str, dict[str, Any]]] = [
        ("predict", "predict", fields),
        (f"predict, {MAX_LIMIT} words", "predict", fields | {"limit": MAX_LIMIT}),
        ("predict, with phrases", "predict", fields | {"phrases": True}),
        ("predict, 4 taps on 4 keys", "predict", {"text": query.before, "taps": taps}),
        ("predict, 2 unread turns", "predict", fields | {"history": history[:2]}),
        ("predict, 1,000 unread turns", "predict", fields | {"history": history}),
        ("predict, after a megabyte", "predict", {"text": passage * (10**6 // len(passage)) + query.text}),
        ("phrases", "phrases", fields),
        (f"phrases, {MAX_LIMIT} of them", "phrases", fields | {"limit": MAX_LIMIT}),
        ("letters", "letters", fields),
        ("rank, 8 candidates", "rank", fields | {"candidates": words[:8]}),
        (f"rank, {MAX_CANDIDATES} candidates", "rank", fields | {"candidates": words[:MAX_CANDIDATES]}),
    ]
    return [BenchmarkRequest(*request) for request in requests]


def measure_requests(predictor: Predictor, settings: PredictorSettings, queries: Sequence[Query]) -> Metrics:
    """Return the median latency after a reset of each type of request, on a sample of `queries`.

    Each request is timed as a call on `predictor`, over HTTP and over JSON lines.
    """

    def call_library(method: str, fields: dict[str, Any]) -> object:
        return getattr(predictor, method)(**fields)

    def time_request_ms(send: Callable[[str, dict[str, Any]], object], request: BenchmarkRequest) -> float:
        send("reset", {})
        return time_call_ms(partial(send, request.method), request.fields)

    sample = queries[:: max(1, len(queries) // REQUEST_SAMPLE_COUNT)][:REQUEST_SAMPLE_COUNT]
    table = {}
    with ExitStack() as stack:
        systems = {"library": partial(time_request_ms, call_library)}
        for transport, connect in NATIVE_CONNECTORS.items():
            systems[transport] = partial(time_request_ms, stack.enter_context(connect(settings)).send)
        for requests in zip(*map(build_requests, sample), strict=True):  # one type of request at a time
            label = requests[0].label
            latencies_ms = run_interleaved(label, systems, requests, block_size=1, cooldown_seconds=0)
            table[label] = {f"{name}_ms": statistics.median(values) for name, values in latencies_ms.items()}
    return table


def measure_features(predictors: Sequence[Predictor], lines: Sequence[Line]) -> Metrics:
    """Return the latency of typing `lines` with no features, with a history, with phrases and on four keys.

    `predictors` holds one predictor for each of those conditions, in that order. In the second, each typed
    line joins the history, followed by another line as the partner's reply. The new turns are prefilled in
    idle time before the next line's first key, and that is timed separately.
    """
    baseline_predictor, history_predictor, phrase_predictor, tap_predictor = predictors
    filler_texts = cycle(line.text for line in reversed(lines))
    speakers = islice(cycle((USER_SPEAKER, "partner")), HISTORY_TURN_COUNT)
    history = [{"speaker": speaker, "text": next(filler_texts)} for speaker in speakers]
    prefill_ms: list[float] = []

    def prefill_history(turns: list[dict[str, str]]) -> None:
        history_predictor.predict("", history=turns, deadline_ms=0)
        while history_predictor.idle():
            pass

    def time_reply(line: Line) -> list[Timing]:
        prefill_ms.append(time_call_ms(prefill_history, history))
        timings = time_typing(partial(time_query, history_predictor), [line._replace(history=tuple(history))])
        history.append({"speaker": USER_SPEAKER, "text": line.text})
        history.append({"speaker": "partner", "text": next(filler_texts)})
        return timings

    def time_tapped_query(query: Query) -> Timing:
        return time_query(tap_predictor, FOUR_KEY_TAPS.convert_prefix(query, layout=()))

    prefill_history(history)
    history_condition = f"after_{HISTORY_TURN_COUNT}_turns"
    conditions = {
        "alone": lambda line: time_typing(partial(time_query, baseline_predictor), [line]),
        history_condition: time_reply,
        "with_phrases": lambda line: time_typing(
            partial(time_query, phrase_predictor, phrases=True), [line], phrases=True
        ),
        "on_four_keys": lambda line: time_typing(time_tapped_query, [line]),
    }
    lines = [line._replace(history=()) for line in lines]
    results = run_interleaved("features", conditions, lines, FEATURE_BLOCK_LINE_COUNT, cooldown_seconds=0)
    table = {
        condition: summarize_timings([timing for timings in timings_by_line for timing in timings])
        for condition, timings_by_line in results.items()
    }
    table[history_condition]["reading_turns_ms"] = sum(prefill_ms) / len(prefill_ms)
    return _add_baseline_ratios(table, "mean")


def measure_phrases_method(predictor: Predictor, queries: Sequence[Query]) -> Metrics:
    """Return the latency of `predictor.predict` and `predictor.phrases` on `queries`, each after a reset."""

    def time_method_ms(method: str, query: Query) -> float:
        predictor.reset()
        return time_call_ms(getattr(predictor, method), query.text)

    methods = {method: partial(time_method_ms, method) for method in ("predict", "phrases")}
    latencies_ms = run_interleaved("verbs", methods, queries, PHRASES_BLOCK_QUERY_COUNT, cooldown_seconds=0)
    table = {method: summarize_latencies(values) for method, values in latencies_ms.items()}
    return _add_baseline_ratios(table, "median")


def measure_long_text(predictor: Predictor, typing_queries: Sequence[Query]) -> Metrics:
    """Return the latency of `typing_queries` after a short context and after a long one, both cached."""
    passage = " ".join([read_text(PASSAGE_PATH).strip()] * 3)
    latencies_ms: dict[int, list[float]] = {SHORT_CONTEXT_CHARACTERS: [], LONG_CONTEXT_CHARACTERS: []}
    for line_queries in show_progress(_split_queries_by_line(typing_queries), "long text"):
        for length, values in latencies_ms.items():
            context = passage[-length:] + " "
            predictor.reset()
            predictor.predict(context[:-2], deadline_ms=None)  # caches it, up to its final full stop
            for query in line_queries:
                values.append(time_query(predictor, query._replace(before=context + query.before)).latency_ms)
    return _compare_conditions({f"after_{length}": values for length, values in latencies_ms.items()}, "mean")


def measure_busy_core(predictor: Predictor, queries: Sequence[Query]) -> Metrics:
    """Return the fresh latency of `queries` while a busy-looping process is suspended, and while it runs."""
    with spawn_busy_process() as busy_process:

        def time_query_ms(set_process_state: Callable[[], None], query: Query) -> float:
            set_process_state()
            return time_fresh_query(predictor, query).latency_ms

        conditions = {
            "quiet": partial(time_query_ms, busy_process.suspend),
            "busy": partial(time_query_ms, busy_process.resume),
        }
        latencies_ms = run_interleaved("busy core", conditions, queries, BUSY_CORE_BLOCK_QUERY_COUNT)
    return _compare_conditions(latencies_ms, "p95")


def measure_idle_cpu(settings: PredictorSettings, queries: Sequence[Query]) -> Metrics:
    """Return the percentage of one core that an HTTP server uses when idle, just after some of `queries`."""
    with connect_backend("http", settings) as client:
        for query in queries[:IDLE_WARMUP_QUERY_COUNT]:
            client.suggest(query)
        start_seconds = get_cpu_seconds(client.process)
        time.sleep(IDLE_SECONDS)
        return {"cpu_percent": 100 * (get_cpu_seconds(client.process) - start_seconds) / IDLE_SECONDS}


def measure_memory_growth(
    settings: PredictorSettings, queries: Sequence[Query], keystroke_count: int
) -> Metrics:
    """Return the peak memory in each quarter of a session that repeats `queries` for `keystroke_count` keys.

    The bounded caches fill during the first quarter, so growth is measured from that quarter's peak.
    """
    [samples] = sample_memory(settings, queries, keystroke_count)
    boundaries = [quarter * keystroke_count // 4 for quarter in range(5)]
    peaks = [max(samples[start:end]) for start, end in pairwise(boundaries)]
    return {
        "keystrokes": keystroke_count,
        **{f"quarter_{quarter}_mib": peak for quarter, peak in enumerate(peaks, 1)},
        "growth_mib": peaks[-1] - peaks[0],
    }


def measure_learning(
    stored_word_count: int = 100_000, sentence_count: int = 200, import_word_count: int = 1_000_000
) -> Metrics:
    """Return the time to learn a sentence and the time to import a document, both of synthetic text.

    The `sentence_count` sentences are learned one at a time by a profile that holds `stored_word_count`
    words. The document has `import_word_count` words, and is imported into an empty profile.
    """
    sentences = _generate_sentences()

    def build_document(word_count: int) -> str:
        return "\n".join(islice(sentences, word_count // SENTENCE_WORD_COUNT))

    with tempfile.TemporaryDirectory() as directory:
        with Profile(Path(directory, "learned")) as profile:
            profile.import_text(build_document(stored_word_count))
            messages = show_progress(islice(sentences, sentence_count), "learning", sentence_count)
            summary = summarize_latencies([time_call_ms(profile.learn, message) for message in messages])
        with Profile(Path(directory, "imported")) as profile:
            import_seconds = time_call_ms(profile.import_text, build_document(import_word_count)) / 1000
    return {
        "words_held": stored_word_count,
        "sentences": sentence_count,
        "sentence_median_ms": summary["median_ms"],
        "sentence_p95_ms": summary["p95_ms"],
        "words_imported": import_word_count,
        "import_seconds": import_seconds,
    }


def _generate_sentences() -> Iterator[str]:
    """Yield an infinite, deterministic series of sentences of words drawn independently by Zipf's law.

    The vocabulary is the English lexicon, with some of its words reversed to make names.
    """
    lexicon = load_language().dictionary
    indexes_by_frequency = np.argsort(-lexicon.get_frequencies(), kind="stable").tolist()
    words = [lexicon.spellings[index].decode() for index in indexes_by_frequency]
    name_slice = slice(NAME_STRIDE, None, NAME_STRIDE)
    words[name_slice] = [word.replace("'", "")[::-1].capitalize() for word in words[name_slice]]
    cumulative_weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    rng = random.Random(0)
    while True:
        sentence = " ".join(rng.choices(words, cum_weights=cumulative_weights, k=SENTENCE_WORD_COUNT))
        yield f"{sentence[0].upper()}{sentence[1:]}."


def _split_queries_by_line(queries: Sequence[Query]) -> list[list[Query]]:
    """Return the typist's `queries` grouped by line. A new line starts wherever the text stops growing."""
    line_starts = [
        index
        for index, query in enumerate(queries)
        if index == 0 or len(query.text) <= len(queries[index - 1].text)
    ]
    return [list(queries[start:end]) for start, end in pairwise([*line_starts, len(queries)])]


def _add_baseline_ratios(table: Metrics, statistic: str) -> Metrics:
    """Return `table` with a column added: each row's `statistic` divided by that of the first row."""
    baseline_ms = next(iter(table.values()))[f"{statistic}_ms"]
    return {
        name: row | {f"{statistic}_ratio": row[f"{statistic}_ms"] / baseline_ms}
        for name, row in table.items()
    }


def _compare_conditions(latencies_ms: dict[str, list[float]], statistic: str) -> Metrics:
    """Return a summary of each of the two `latencies_ms`, with the second-to-first ratio of `statistic`."""
    table = {condition: summarize_latencies(values) for condition, values in latencies_ms.items()}
    baseline, stressed = table.values()
    stressed[f"{statistic}_ratio"] = stressed[f"{statistic}_ms"] / baseline[f"{statistic}_ms"]
    return table
