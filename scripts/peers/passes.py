"""Compares one forward pass with llama.cpp's, and its matmuls with ONNX Runtime's."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence

from peers.llama import BatchRow, LlamaContext
from peers.matmul import OnnxMatmuls
from predictor import Model
from predictor.benchmark.latency import run_interleaved
from predictor.evaluation.metrics import Metrics

CONTEXT_TEXT = "After lunch we are going to walk down to the river and feed the"
FIRST_TOKEN_ID = 1000  # arbitrary: every token costs the same
REPEAT_COUNT = 60
BLOCK_REPEAT_COUNT = 10  # repeats on one system before switching to the next


class PredictorPassTimer:
    """Times predictor's forward pass on beams that each add one token to a shared context, with logits."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._context = model.context(n_ctx=256, n_batch=64)
        self._root_branch = self._context.branch()
        self._root_branch.prefill([model.bos, *model.encode(CONTEXT_TEXT)])

    def time_pass(self, row_count: int) -> float:
        """Return the seconds that a whole pass of `row_count` rows takes."""
        steps = [(self._root_branch.fork(), FIRST_TOKEN_ID + i) for i in range(row_count)]
        start_time = time.perf_counter()
        self._context.decode_each(steps)
        seconds = time.perf_counter() - start_time
        for branch, _ in steps:
            branch.release()
        return seconds

    def time_matmuls(self, row_count: int) -> float:
        """Return the seconds that a pass of `row_count` rows spends in matmuls."""
        start_seconds = self._model.get_stage_seconds()["products"]
        self.time_pass(row_count)
        return self._model.get_stage_seconds()["products"] - start_seconds


class LlamaPassTimer:
    """Times llama.cpp's forward pass on beams that each add one token to a shared context, with logits."""

    def __init__(self, llama: LlamaContext) -> None:
        self._llama = llama
        tokens = [llama.bos, *llama.encode(CONTEXT_TEXT)]
        self._context_length = len(tokens)
        llama.truncate_sequence(0)
        llama.decode([BatchRow(token, position, 0) for position, token in enumerate(tokens)])

    def time_pass(self, row_count: int) -> float:
        """Return the seconds that `llama_decode` takes on `row_count` rows."""
        llama = self._llama
        rows = [BatchRow(FIRST_TOKEN_ID + i, self._context_length, 1 + i) for i in range(row_count)]
        for row in rows:
            llama.fork_sequence(0, row.sequence_id)
        start_seconds = llama.decode_seconds
        llama.decode(rows)
        for row in rows:
            llama.truncate_sequence(row.sequence_id)
        return llama.decode_seconds - start_seconds


def compare_passes(model: Model, llamas: Sequence[LlamaContext]) -> Metrics:
    """Return the median time of a pass of `model` and of the fastest of `llamas`, for each row count."""
    timers = {"ours": PredictorPassTimer(model).time_pass}
    timers |= {str(i): LlamaPassTimer(llama).time_pass for i, llama in enumerate(llamas)}
    table = {}
    for row_count in 1, 8, 16, 32:
        medians_ms = _measure_medians_ms(timers, row_count)
        predictor_ms, peer_ms = medians_ms.pop("ours"), min(medians_ms.values())
        table[str(row_count)] = {
            "ours_ms": predictor_ms,
            "llama.cpp_ms": peer_ms,
            "speedup": peer_ms / predictor_ms,
        }
    return table


def compare_matmuls(model: Model) -> Metrics:
    """Return the median time of the matmuls of `model` in predictor and in ONNX Runtime, by row count."""
    timers = {"ours": PredictorPassTimer(model).time_matmuls, "peer": OnnxMatmuls(model).time_matmuls}
    table = {}
    for row_count in 8, 16:
        predictor_ms, peer_ms = _measure_medians_ms(timers, row_count).values()
        table[str(row_count)] = {
            "ours_ms": predictor_ms,
            "onnxruntime_ms": peer_ms,
            "speedup": peer_ms / predictor_ms,
        }
    return table


def _measure_medians_ms(timers: Mapping[str, Callable[[int], float]], row_count: int) -> dict[str, float]:
    """Call each of `timers` repeatedly with `row_count`, interleaved, and return its median milliseconds."""
    seconds = run_interleaved(f"{row_count} rows", timers, [row_count] * REPEAT_COUNT, BLOCK_REPEAT_COUNT)
    return {name: 1000 * statistics.median(values) for name, values in seconds.items()}
