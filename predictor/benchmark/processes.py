"""Subprocess management, and the measurements that need a new process: start-up time and memory.

The memory subprocess imports this module, so every import here adds to the memory that is reported.
"""

import multiprocessing
import statistics
import subprocess
import sys
import time
from array import array
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from predictor.errors import PredictorError
from predictor.evaluation.report import show_progress
from predictor.evaluation.settings import PredictorSettings
from predictor.evaluation.simulator import Query

MIB_BYTES = 1 << 20
STARTUP_RUN_COUNT = 5
SESSION_COUNT = 3
SESSION_KEYSTROKE_COUNT = 500  # for peak memory; a session's caches are full well before this
POLL_INTERVAL_SECONDS = 0.002


def build_cli_command(subcommand: str, settings: PredictorSettings, *arguments: str) -> list[str]:
    """Return the command line of `predictor SUBCOMMAND`, with options from `settings` and `arguments`."""
    values = {name: getattr(settings, name) for name in ("model", "threads", "language", "profile")}
    options = [f"--{name}={value}" for name, value in values.items() if value]
    program = [sys.executable] if _is_frozen_app() else [sys.executable, "-P", "-m", "predictor"]
    return [*program, subcommand, *options, *arguments]


def build_worker_command(bundle_directory: Path) -> list[str]:
    """Return the command line of `predictor-worker` for `bundle_directory`."""
    if _is_frozen_app():
        return [str(Path(sys.executable).with_stem("predictor-worker")), str(bundle_directory)]
    return [sys.executable, "-P", "-m", "predictor.benchmark.worker", str(bundle_directory)]


def _is_frozen_app() -> bool:
    """Return whether this is the standalone app, in which `sys.executable` is `predictor` and not Python."""
    return bool(getattr(sys, "frozen", False))


@contextmanager
def spawn_process(command: list[str], **popen_options: Any) -> Iterator[psutil.Popen]:
    """Start `command` with its standard output piped, yield the process, and kill it when the block ends."""
    with psutil.Popen(command, stdout=subprocess.PIPE, **popen_options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in get_process_tree(process):
                    member.kill()


@contextmanager
def spawn_busy_process() -> Iterator[psutil.Process]:
    """Yield a new process that is already in a busy loop on one core, and kill it when the block ends."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run_busy_loop, args=(sender,))
    with receiver:
        with sender:  # closed in this process, so that `recv` raises EOFError if the child exits
            process.start()
        try:
            receiver.recv()
            yield psutil.Process(process.pid)
        finally:
            process.kill()
            process.join()


def _run_busy_loop(ready_connection: Connection) -> None:
    ready_connection.send(None)
    while True:
        pass


def get_process_tree(process: psutil.Process) -> list[psutil.Process]:
    """Return `process` and its direct children.

    On Windows, a virtual environment's Python is a launcher whose child process does the work.
    """
    return [process, *process.children()]


def get_cpu_seconds(process: psutil.Process) -> float:
    """Return the user and system CPU time so far of all the threads of `process` and of its children."""
    return sum(sum(member.cpu_times()[:2]) for member in get_process_tree(process))


def measure_startup(settings: PredictorSettings) -> dict[str, float]:
    """Return the median run time and the peak resident memory of a whole `predictor suggest` process.

    The memory is polled in an additional run, which is not timed.
    """
    command = build_cli_command("suggest", settings, "Could you pass the sa")
    run_seconds = []
    for _ in range(STARTUP_RUN_COUNT):
        start_time = time.perf_counter()
        result = subprocess.run(command, capture_output=True, text=True)
        run_seconds.append(time.perf_counter() - start_time)
        if result.returncode:
            raise PredictorError(f"`predictor suggest` failed: {result.stderr.strip()}")
    peak_bytes = 0
    with spawn_process(command) as process, suppress(psutil.NoSuchProcess):
        while process.poll() is None:
            peak_bytes = max(
                peak_bytes, sum(member.memory_info().rss for member in get_process_tree(process))
            )
            time.sleep(POLL_INTERVAL_SECONDS)
    return {"start_seconds": statistics.median(run_seconds), "start_peak_mib": peak_bytes / MIB_BYTES}


def measure_session_memory(settings: PredictorSettings, queries: Sequence[Query]) -> dict[str, float]:
    """Return the peak memory of one session that runs `queries`, and the mean that each further one adds.

    All the sessions share one model.
    """
    keystroke_count = min(len(queries), SESSION_KEYSTROKE_COUNT)
    first_peak, *_, last_peak = map(max, sample_memory(settings, queries, keystroke_count, SESSION_COUNT))
    return {
        "session_peak_mib": first_peak,
        "further_session_mib": (last_peak - first_peak) / (SESSION_COUNT - 1),
    }


def sample_memory(
    settings: PredictorSettings, queries: Sequence[Query], keystroke_count: int, session_count: int = 1
) -> list[list[float]]:
    """Return the resident MiB of a new process after each keystroke, as one list for each session.

    The `session_count` sessions run one after another, and all stay open until the end. Each cycles through
    `queries` for `keystroke_count` keystrokes.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run_sessions, settings, queries, keystroke_count, session_count).result()


def _run_sessions(
    settings: PredictorSettings, queries: Sequence[Query], keystroke_count: int, session_count: int
) -> list[list[float]]:
    """Run the sessions of `sample_memory` in the current process, and return their memory samples."""
    model, process, predictors = settings.load_model(), psutil.Process(), []
    # Preallocated, so that storing the samples is not measured as memory growth.
    samples_by_session = [array("d", [0]) * keystroke_count for _ in range(session_count)]
    for samples in samples_by_session:
        predictors.append(settings.build_predictor(model))
        session_queries = islice(cycle(queries), keystroke_count)
        for index, query in enumerate(show_progress(session_queries, "memory", keystroke_count)):
            predictors[-1].predict(query.text)
            samples[index] = process.memory_info().rss / MIB_BYTES
    return [samples.tolist() for samples in samples_by_session]
