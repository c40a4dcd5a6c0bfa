"""What a reader needs to interpret a benchmark: the name of the CPU, and the meaning of each column."""

import platform
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from predictor.evaluation.report import render_columns

LEGEND_WIDTH_CHARACTERS = 72
LEGEND = {
    "fresh": "One query after a reset, with only the primer cached",
    "typing": "Every query of a simulated typist, in order, with no idle-time work",
    "typing_by_prefix_length": "One row for each number of letters typed of the current word",
    "queries": "The number of timed queries",
    "median_ms": "The median wall-clock time of a query, in milliseconds; likewise mean and max",
    "p95_ms": "The 95th percentile: one query in twenty is slower",
    "passes": "The model's forward passes per query, on average",
    "rows": "The tokens evaluated per query, over all its passes, on average",
    "fill": "The fraction of slots that hold a word",
    "timed_out": "The number of queries that reached the deadline",
    "start_seconds": "The median run time of a whole `predictor suggest` process",
    "start_peak_mib": "The peak resident memory of that process",
    "session_peak_mib": "The peak resident memory of a process with one typing session",
    "further_session_mib": "The memory that each additional session adds",
    "unpaced": "Round trips to a backend process, with no pause between keys",
    "paced": "Round trips to a backend process, with --pause-ms between keys",
    "library_median_ms": "The median of the same queries as library calls",
    "added_median_ms": "A round trip's time minus that of the same library call; likewise added mean",
    "processor_ms": "The backend's CPU time per key, over all threads, including the pauses",
    "library_processor_ms": "The CPU time per key of the same queries as library calls",
    "processor_ratio": "The backend's CPU time divided by the library's",
    "library_ms": "The median time of the request after a reset, as a library call",
    "http_ms": "The same request's time over HTTP",
    "stream_ms": "The same request's time over JSON lines",
    "mean_ratio": "The row's mean divided by that of the table's first row",
    "median_ratio": "The row's median divided by that of the table's first row",
    "p95_ratio": "The row's 95th percentile divided by that of the table's first row",
    "reading_turns_ms": "The idle time that prefills a line's two new turns, which is not in the latency",
    "quarter_1_mib": "The peak resident memory in the session's first quarter; likewise the others",
    "growth_mib": "The last quarter's peak memory minus the first's",
    "cpu_percent": "The idle server's use of one core",
    "sentence_median_ms": "The median time to learn a sentence, with `words held` in the profile",
    "import_seconds": "The time to import `words imported` into an empty profile",
}


def format_legend(metrics: Mapping[str, Any]) -> str:
    """Return the meaning of each row and column name that occurs in the benchmark report `metrics`."""
    names = set(_iter_keys(metrics))
    rows = [
        (name.replace("typing_by_", "by_").replace("_", " "), meaning)
        for name, meaning in LEGEND.items()
        if name in names
    ]
    return "legend\n" + render_columns(rows, tablefmt="plain", maxcolwidths=[None, LEGEND_WIDTH_CHARACTERS])


def get_cpu_name() -> str:
    """Return the processor's model name, or its architecture if the operating system reports no name."""
    name = ""
    with suppress(OSError, subprocess.SubprocessError):
        name = " ".join(_read_cpu_name().split())
    return name or platform.machine()


def _read_cpu_name() -> str:
    if sys.platform == "win32":
        import winreg

        key_path = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key_path) as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0])
    if sys.platform == "darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    # Arm kernels report no "model name", but name the board as "Model".
    return next((line.partition(":")[2] for line in lines if line.startswith(("model name", "Model"))), "")


def _iter_keys(metrics: Mapping[str, Any]) -> Iterator[str]:
    """Yield the keys of `metrics` and of every mapping nested in it."""
    for name, value in metrics.items():
        yield name
        if isinstance(value, Mapping):
            yield from _iter_keys(value)
