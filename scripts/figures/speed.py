"""The figures of speed and memory. Each `measure_` function yields the Markdown blocks of one section."""

from collections.abc import Iterator

from figures.quality import AAC_FILE, LANGUAGES, run_presage
from figures.session import Session
from figures.tables import format_optional, format_table
from predictor.evaluation.metrics import Metrics

QUERY_FILE = "switchify-workload.jsonl"
BENCH_COMMAND = ("-m", "predictor", "bench")
PEER_NAME = "llama.cpp"
STAGE_LABELS = {
    "products": "Matmuls",
    "attention": "Attention",
    "softmax": "Softmax",
    "other": "Other kernels",
    "search": "Search and Python",
    "total": "Total",
    "bandwidth_limit": "Bandwidth limit",
}


def measure_peers(session: Session) -> Iterator[str]:
    """Yield the tables under "Comparison with llama.cpp" in docs/generation-performance.md."""
    report = _run_peer_benchmark(session)
    kernel = report["settings"]["kernel"]
    rows = []
    for section, statistic in ("fresh", "median"), ("fresh", "p95"), ("typing", "mean"):
        peer_ms, own_ms = (report[section][system][f"{statistic}_ms"] for system in (PEER_NAME, kernel))
        own_cell = f"{own_ms:.1f} ms, **{peer_ms / own_ms:.1f}×**"
        rows.append([f"{section.title()}, {statistic}", f"{peer_ms:.1f} ms", own_cell])
    for name, format_spec in ("passes", ".1f"), ("rows", ".0f"):
        cells = (
            ", ".join(format(report[section][system][name], format_spec) for section in ("fresh", "typing"))
            for system in (PEER_NAME, kernel)
        )
        rows.append([f"{name.title()} per query: fresh, typing", *cells])
    query_counts = [report[section][kernel]["queries"] for section in ("fresh", "typing")]
    yield "There are {} fresh queries and {} keys.".format(*query_counts)
    yield format_table(["", PEER_NAME, f"predictor, {kernel}"], rows)

    def format_pair(section: str, row_count: str, peer_key: str) -> list[str]:
        if not (row := report[section].get(row_count)):
            return ["", ""]
        return [f"{row['ours_ms']:.1f} ms, {row['speedup']:.1f}×", f"{row[peer_key]:.1f} ms"]

    yield format_table(
        ["Rows", "Pass, predictor", "Pass, llama.cpp", "Matmuls, predictor", "Matmuls, ONNX Runtime"],
        (
            [
                row_count,
                *format_pair("pass_by_rows", row_count, "llama.cpp_ms"),
                *format_pair("products_by_rows", row_count, "onnxruntime_ms"),
            ]
            for row_count in report["pass_by_rows"]
        ),
    )
    yield format_table(
        ["Mean ms per query", *STAGE_LABELS.values()],
        (
            [name.title(), *(f"{row[stage]:.1f}" for stage in STAGE_LABELS)]
            for name, row in report["breakdown_ms"].items()
        ),
    )
    yield f"Copy {session.output_directory / 'latency.png'} to docs/latency.png."


def measure_methods(session: Session) -> Iterator[str]:
    """Yield "Latency by method" and "Start-up and memory" of docs/generation-performance.md."""
    report = _run_method_benchmark(session)
    yield format_table(
        ["Request", "Library", "HTTP", "JSON lines"],
        (
            [label, *(f"{row[f'{interface}_ms']:.0f}" for interface in ("library", "http", "stream"))]
            for label, row in report["requests"].items()
        ),
    )
    baseline, history, phrases, taps = report["features"].values()
    ratios = {
        "A history of twenty turns, mean per key": history["mean_ratio"],
        "`phrases=True`, mean per key": phrases["mean_ratio"],
        "A keyboard of four keys, mean per key": taps["mean_ratio"],
        "The `phrases` method in place of `predict`, fresh median": report["verbs"]["phrases"][
            "median_ratio"
        ],
    }
    yield format_table(
        ["Feature", "Latency relative to the same work without it"],
        ([label, f"{ratio:.2f}×"] for label, ratio in ratios.items()),
    )
    yield (
        f"With a history, prefilling the two new turns takes {history['reading_turns_ms']:.0f} ms. A key "
        f"then evaluates {history['rows']:.1f} rows, against {baseline['rows']:.1f} with no history."
    )
    process = report["process"]
    yield format_table(
        ["", ""],
        [
            ["A whole `predictor suggest` process", f"{process['start_seconds']:.2f} s"],
            ["Peak memory of one session", f"{process['session_peak_mib']:.0f} MiB"],
            ["Memory of each additional session", f"{process['further_session_mib']:.1f} MiB"],
        ],
    )


def measure_cpu_time(session: Session) -> Iterator[str]:
    """Yield the figures under "CPU time" in docs/generation-performance.md."""
    options = "--transport=http", "--pause-ms=1000", "--stress=idle"
    report = session.measure(*BENCH_COMMAND, session.find_file(AAC_FILE), *options, every=140)
    paced = report["paced"]["http"]
    yield f"CPU time is measured over {paced['queries']} paced keys."
    key_cell = (
        f"{paced['processor_ms']:.0f} ms, **{format_optional(paced['processor_ratio'], '.1f')}×** "
        f"the library's {paced['library_processor_ms']:.0f} ms"
    )
    yield format_table(
        ["", ""],
        [
            ["A key served over HTTP", key_cell],
            ["The server's use of one core while idle", f"{report['idle']['cpu_percent']:.1f}%"],
        ],
    )


def measure_language_speed(session: Session) -> Iterator[str]:
    """Yield the table under "Time per keystroke" in docs/languages.md, from one benchmark per language."""
    files = {"en": AAC_FILE} | {code: f"{code}-dev.txt" for code in LANGUAGES}
    reports = (
        session.measure(*BENCH_COMMAND, session.find_file(file), "--language", code, every=4)
        for code, file in files.items()
    )
    runs = [report["latency"]["typing"] for report in reports]
    yield format_table(
        ["", "English (AAC messages)", *LANGUAGES.values()],
        [
            ["Passes", *(f"{run['passes']:.1f}" for run in runs)],
            ["Rows", *(f"{run['rows']:.1f}" for run in runs)],
            ["Time, relative to English", *(f"{run['mean_ms'] / runs[0]['mean_ms']:.2f}" for run in runs)],
        ],
    )


def measure_agreement(session: Session) -> Iterator[str]:
    """Yield the table under "Agreement with llama.cpp" in docs/models.md."""
    yield session.run_python("scripts/compare_models.py").strip()


def measure_summary(session: Session) -> Iterator[str]:
    """Yield the table in README.md, from the same results as the other sections."""
    peer_report = _run_peer_benchmark(session)
    fresh, typing = (
        peer_report[section][peer_report["settings"]["kernel"]] for section in ("fresh", "typing")
    )
    savings, presage_savings = session.evaluate(AAC_FILE)["savings"], run_presage(session)["savings"]
    yield format_table(
        ["With five suggestions", ""],
        [
            [
                "Keystrokes saved on AAC messages",
                f"**{savings:.1%}**, against Presage's {presage_savings:.1%}",
            ],
            [
                "A key while typing, on average",
                f"{typing['mean_ms']:.1f} ms, **{typing['mean_speedup']:.1f}×** as fast as a beam search on "
                "llama.cpp",
            ],
            [
                "A fresh context, at the median",
                f"{fresh['median_ms']:.1f} ms, **{fresh['median_speedup']:.1f}×** as fast",
            ],
            ["Memory", f"{_run_method_benchmark(session)['process']['session_peak_mib']:.0f} MiB"],
        ],
    )


def _run_peer_benchmark(session: Session) -> Metrics:
    paths = map(session.find_file, (AAC_FILE, QUERY_FILE))
    plot_option = f"--plot={session.output_directory / 'latency.png'}"
    return session.measure("scripts/peer_benchmark.py", *paths, every=13, unrecorded=(plot_option,))


def _run_method_benchmark(session: Session) -> Metrics:
    paths = map(session.find_file, (AAC_FILE, QUERY_FILE))
    return session.measure(*BENCH_COMMAND, *paths, "--stress=verbs", "--stress=features", every=28)
