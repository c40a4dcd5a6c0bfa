"""Tests of the legend and the plot of `predictor bench`."""

from predictor.benchmark.latency import Timing, summarize_timings
from predictor.benchmark.report import format_legend, get_cpu_name
from predictor.evaluation.plots import plot_latency
from predictor.evaluation.report import format_report
from predictor.evaluation.simulator import Query

SUMMARY = summarize_timings([Timing(Query("", "", "tea"), latency_ms, 1, 1, []) for latency_ms in (1.0, 3.0)])
METRICS = {
    "latency": {"fresh": SUMMARY, "typing": SUMMARY},
    "settings": {"model": "fake", "cpu": get_cpu_name(), "kernel": "avx2", "threads": 1},
    "latencies_ms": {"fresh": [1.0, 3.0], "typing": [1.0, 3.0]},
}


def test_the_legend_explains_only_the_columns_in_the_report():
    legend = format_legend(METRICS)
    assert all(name.removesuffix("_ms").replace("_", " ") in legend for name in SUMMARY)
    assert "processor" not in legend


def test_the_text_report_names_the_cpu_and_omits_the_individual_latencies():
    text = format_report(METRICS)
    assert get_cpu_name()
    assert get_cpu_name() in text
    assert "latencies" not in text


def test_the_plot_marks_the_median(tmp_path):
    plot_latency(METRICS, tmp_path / "plot.svg")
    assert "Median: 2.0 ms" in (tmp_path / "plot.svg").read_text(encoding="utf-8")
