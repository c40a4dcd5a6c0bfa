"""Clients for real backend processes, over loopback HTTP or pipes, and the cost of each transport.

Pass settings from `PredictorSettings.use_temporary_profile`, so that no backend opens the user's profile.
"""

import http.client
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import psutil

from predictor import Predictor
from predictor.benchmark.latency import SLOT_COUNT, run_interleaved, summarize_latencies, time_call_ms
from predictor.benchmark.processes import (
    build_cli_command,
    build_worker_command,
    get_cpu_seconds,
    spawn_process,
)
from predictor.errors import PredictorError
from predictor.evaluation.metrics import Metrics
from predictor.evaluation.report import show_progress
from predictor.evaluation.settings import PredictorSettings
from predictor.evaluation.simulator import Query
from predictor.serve import bundle
from predictor.serve.switchify import read_frames, write_frame

BLOCK_QUERY_COUNT = 50  # queries that are timed on one system before switching to the other
MAX_FRAME_BYTES = 65_536
WORKER_SLOT_COUNT = 3  # the maximum in Switchify's worker protocol


class TypingClient(NamedTuple):
    """A connection to a backend that returns suggestions for a query."""

    process: psutil.Popen
    suggest: Callable[[Query], Sequence[object]]  # makes one round trip
    # The arguments of the library call that is equivalent to a request in this backend's protocol:
    limit: int = SLOT_COUNT
    corrections: bool = True

    def call_library(self, predictor: Predictor, query: Query) -> object:
        """Make the call on `predictor` that is equivalent to sending `query` to this backend."""
        return predictor.predict(query.text, self.limit, corrections=self.corrections)


class NativeClient(NamedTuple):
    """A connection to a backend that uses predictor's own protocol, and so supports every method."""

    process: psutil.Popen
    send: Callable[[str, dict[str, Any]], Any]  # makes one round trip: (method, fields) -> response


def measure_overhead(
    transport: str, settings: PredictorSettings, predictor: Predictor, queries: Sequence[Query]
) -> Metrics:
    """Return the round-trip latency of `queries` over `transport`, and what it adds to a call on `predictor`.

    The queries are sent with no pauses.
    """
    with connect_backend(transport, settings) as client:
        predictor.reset()
        systems = {
            "library": partial(time_call_ms, partial(client.call_library, predictor)),
            "backend": partial(time_call_ms, client.suggest),
        }
        library_ms, backend_ms = run_interleaved(transport, systems, queries, BLOCK_QUERY_COUNT).values()
    overhead_ms = [backend - library for backend, library in zip(backend_ms, library_ms, strict=True)]
    return summarize_latencies(backend_ms) | {
        "library_median_ms": statistics.median(library_ms),
        "added_median_ms": statistics.median(overhead_ms),
        "added_mean_ms": statistics.fmean(overhead_ms),
    }


def measure_paced_typing(
    transport: str, settings: PredictorSettings, predictor: Predictor, queries: Sequence[Query], pause_ms: int
) -> Metrics:
    """Return the latency and CPU time of `queries` over `transport`, with a pause of `pause_ms` after each.

    The backend's CPU time per query includes its work during the pauses, and is compared with that of the
    same calls on `predictor`. Both are the user and system time of all threads.
    """
    latencies_ms = []
    with connect_backend(transport, settings) as client:
        start_seconds = get_cpu_seconds(client.process)
        for query in show_progress(queries, f"{transport}, paced"):
            latencies_ms.append(time_call_ms(client.suggest, query))
            time.sleep(pause_ms / 1000)
        backend_seconds = get_cpu_seconds(client.process) - start_seconds
    predictor.reset()
    start_seconds = time.process_time()
    for query in queries:
        client.call_library(predictor, query)
    library_seconds = time.process_time() - start_seconds
    return summarize_latencies(latencies_ms) | {
        "processor_ms": 1000 * backend_seconds / len(queries),
        "library_processor_ms": 1000 * library_seconds / len(queries),
        # The divisor can be 0 on Windows, where CPU time has a resolution of 16 ms.
        "processor_ratio": backend_seconds / library_seconds if library_seconds else None,
    }


def connect_backend(transport: str, settings: PredictorSettings) -> AbstractContextManager[TypingClient]:
    """Return a context manager that starts the backend for `transport` and yields a client when it is ready.

    `transport` is "http", "stream", "worker" or "bridge". The backend is killed when the block ends.
    """
    if transport in NATIVE_CONNECTORS:
        return _connect_native(transport, settings)
    return {"worker": _connect_worker, "bridge": _connect_bridge}[transport](settings)


@contextmanager
def _connect_http(settings: PredictorSettings) -> Iterator[NativeClient]:
    with _spawn_backend(build_cli_command("serve", settings, "--port=0"), PREDICTOR_TOKEN="") as process:
        url = _read_line(process).split()[-1].decode()
        with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:

            def send(method: str, fields: dict[str, Any]) -> Any:
                body = json.dumps(fields).encode()
                connection.request("POST", f"/v1/{method}", body, {"content-type": "application/json"})
                return _parse_response(connection.getresponse().read())

            yield NativeClient(process, send)


@contextmanager
def _connect_stream(settings: PredictorSettings) -> Iterator[NativeClient]:
    with _spawn_backend(build_cli_command("stream", settings)) as process:

        def send(method: str, fields: dict[str, Any]) -> Any:
            process.stdin.write(json.dumps({"verb": method, **fields}).encode() + b"\n")
            process.stdin.flush()
            return _parse_response(_read_line(process))

        yield NativeClient(process, send)


NATIVE_CONNECTORS = {"http": _connect_http, "stream": _connect_stream}


@contextmanager
def _connect_native(transport: str, settings: PredictorSettings) -> Iterator[TypingClient]:
    with NATIVE_CONNECTORS[transport](settings) as (process, send):

        def suggest(query: Query) -> Any:
            return send("predict", {"text": query.text, "limit": SLOT_COUNT})["suggestions"]

        send("predict", {"text": ""})  # returns once the backend is ready
        yield TypingClient(process, suggest)


@contextmanager
def _connect_worker(settings: PredictorSettings) -> Iterator[TypingClient]:
    """Start `predictor-worker`, which takes `settings` from its environment, and yield its client."""
    assert settings.profile
    home_directory = settings.profile.parent
    bundle_directory = home_directory / "bundle"
    if not bundle_directory.exists():
        bundle.write_bundle(settings.model, bundle_directory)
    with _spawn_backend(
        build_worker_command(bundle_directory),
        PREDICTOR_HOME=str(home_directory),
        PREDICTOR_LANGUAGE=settings.language,
        RAYON_NUM_THREADS=str(settings.threads or 0),
    ) as process:
        send = _open_frame_channel(process)

        def suggest(query: Query) -> Any:
            request = {
                "id": 1,
                "session": 1,
                "before": query.before.rstrip(" "),
                "prefix": query.prefix,
                "exclude": [],
                "limit": WORKER_SLOT_COUNT,
            }
            return send({"Generate": request})["Generated"]["words"]

        yield TypingClient(process, suggest, limit=WORKER_SLOT_COUNT, corrections=False)


@contextmanager
def _connect_bridge(settings: PredictorSettings) -> Iterator[TypingClient]:
    with _spawn_backend(build_cli_command("bridge", settings)) as process:
        send = _open_frame_channel(process)

        def suggest(query: Query) -> Any:
            return send({"id": 1, "before": query.before, "prefix": query.prefix})["words"]

        yield TypingClient(process, suggest, corrections=False)


@contextmanager
def _spawn_backend(command: list[str], **environment: str) -> Iterator[psutil.Popen]:
    """Start `command` with piped input and output and the extra variables `environment`, and yield it.

    A closed pipe or connection inside the block is raised as `PredictorError`.
    """
    try:
        with spawn_process(command, stdin=subprocess.PIPE, env=os.environ | environment) as process:
            yield process
    except ConnectionError, EOFError:
        raise PredictorError("the backend exited without sending a response") from None


def _read_line(process: psutil.Popen) -> bytes:
    if not (line := process.stdout.readline()):
        raise EOFError
    return bytes(line)


def _open_frame_channel(process: psutil.Popen) -> Callable[[object], Any]:
    """Wait for the ready frame of `process`, and return a function that makes one framed round trip."""
    frames = read_frames(process.stdout, MAX_FRAME_BYTES)

    def receive() -> object:
        if (frame := next(frames, None)) is None:
            raise EOFError
        return frame

    def send(request: object) -> object:
        write_frame(process.stdin, request)
        return receive()

    receive()
    return send


def _parse_response(body: bytes) -> Any:
    """Return the decoded JSON `body`. An error response raises, so that it is not timed as a fast result."""
    response = json.loads(body)
    if "error" in response:
        raise PredictorError(f"the backend rejected a request: {response['error']}")
    return response
