"""The plots of `predictor evaluate`, `predictor compare` and `predictor bench`. Requires matplotlib."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from predictor.errors import InputError
from predictor.evaluation.comparison import MEASURE_LABELS, Run, describe_outcome, iter_line_changes
from predictor.evaluation.metrics import Metrics

# Colours that remain distinct with colour blindness, each with its own marker.
SERIES_STYLES = [("#0072b2", "o"), ("#d55e00", "s"), ("#009e73", "^")]
NEUTRAL_COLOR = "#9aa0a6"
PANEL_INCHES = (5.2, 4.4)
HISTOGRAM_BIN_COUNT = 40


def plot_evaluation(metrics: Metrics, path: Path) -> None:
    """Save to `path` the hit rate by letters typed in `metrics`, and the savings by slots if it has them."""
    settings = metrics["settings"]
    title = f"{Path(settings['file']).name}, with {Path(settings['model']).name}"
    if settings["every"] > 1:
        title += f", on one line in {settings['every']}"
    if "savings" in metrics:
        if metrics["savings"] is None:
            raise InputError(f"there is nothing to plot, because {settings['file']} has no words to type")
        figure, (slot_axes, letter_axes) = _create_figure(title, 2)
        _draw_savings(slot_axes, {"": metrics["savings_by_slots"]})
        _draw_offered_rates(letter_axes, {f"{settings['limit']} slots": metrics["offered_by_letters_typed"]})
    else:
        figure, (letter_axes,) = _create_figure(title, 1)
        ranks = sorted({1, (settings["limit"] + 1) // 2, settings["limit"]}, reverse=True)
        _draw_hit_rates(letter_axes, {f"Top {rank}": _get_hit_rates(metrics, rank) for rank in ranks})
    figure.savefig(path)


def plot_comparison(run_a: Run, run_b: Run, comparison: Metrics, path: Path) -> None:
    """Save to `path` the curves of both runs, and the change in each line. `comparison` is their result."""
    result = comparison[run_a.measure]
    title = f"B − A in {MEASURE_LABELS[run_a.measure]}: {100 * result['difference']:+.1f} points"
    if interval := result["interval"]:
        title += f" (95% interval {100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"
    title += f". {describe_outcome(comparison)}"
    reports = {
        f"A: {run_a.path.name}": run_a.report.model_dump(),
        f"B: {run_b.path.name}": run_b.report.model_dump(),
    }
    if run_a.measure == "savings":
        figure, (slot_axes, letter_axes, change_axes) = _create_figure(title, 3)
        _draw_savings(
            slot_axes,
            {
                label: report["savings_by_slots"] or {report["settings"]["limit"]: report}
                for label, report in reports.items()
            },
        )
        _draw_offered_rates(
            letter_axes, {label: report["offered_by_letters_typed"] for label, report in reports.items()}
        )
    else:
        figure, (letter_axes, change_axes) = _create_figure(title, 2)
        _draw_hit_rates(
            letter_axes,
            {label: _get_hit_rates(report, report["settings"]["limit"]) for label, report in reports.items()},
        )
    _draw_line_changes(change_axes, run_a, run_b)
    figure.savefig(path)


def plot_latency(metrics: Metrics, path: Path) -> None:
    """Save to `path` a histogram of each list of latencies in the benchmark report `metrics`."""
    settings, latencies_ms = metrics["settings"], metrics["latencies_ms"]
    title = (
        f"{Path(settings['model']).name} on {settings['cpu']}; "
        f"kernel: {settings['kernel']}, threads: {settings['threads']}"
    )
    figure, panels = _create_figure(title, len(latencies_ms))
    bin_edges = np.linspace(0, max(map(max, latencies_ms.values())), HISTOGRAM_BIN_COUNT + 1)
    for axes, (name, values) in zip(panels, latencies_ms.items(), strict=True):
        axes.hist(values, bin_edges.tolist(), color=SERIES_STYLES[0][0], edgecolor="white", linewidth=0.5)
        for statistic, label, line_style in ("median", "Median", "-"), ("p95", "95th percentile", "--"):
            value_ms = metrics["latency"][name][f"{statistic}_ms"]
            label += f": {value_ms:.1f} ms"
            axes.axvline(value_ms, ymax=0.83, color="black", linestyle=line_style, label=label)
        axes.margins(y=0.25)  # the legend fits above the bars and the lines
        axes.set_xlim(left=0)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        _label_axes(axes, f"{name.title()}: {len(values):,} queries", "Latency in milliseconds", "Queries")
    figure.savefig(path)


def _create_figure(title: str, panel_count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure with the heading `title`, and its `panel_count` axes from left to right."""
    width, height = PANEL_INCHES
    figure = Figure(figsize=(width * max(panel_count, 1.4), height), dpi=130, layout="constrained")
    figure.suptitle(title, parse_math=False, wrap=True)
    return figure, list(figure.subplots(1, panel_count, squeeze=False)[0])


def _get_hit_rates(report: Metrics, rank: int) -> dict[Any, float]:
    """Return the top-`rank` hit rate of a query file's `report`, by prefix length."""
    return {length: rates.get(f"top_{rank}", np.nan) for length, rates in report["by_prefix_length"].items()}


def _draw_savings(axes: Axes, series: dict[str, dict[Any, Metrics]]) -> None:
    """Draw each of `series`, which maps a slot count to its `savings` and `interval`."""
    _draw_series(
        axes,
        {label: {limit: run["savings"] for limit, run in runs.items()} for label, runs in series.items()},
    )
    for runs, (color, _) in zip(series.values(), SERIES_STYLES, strict=False):
        for limit, run in runs.items():
            if run["interval"]:
                axes.vlines(int(limit), *run["interval"], color=color)
    _label_axes(axes, "Savings by number of slots", "Slots (bars: 95% intervals)", "Keystrokes saved")


def _draw_offered_rates(axes: Axes, series: dict[str, dict[Any, float]]) -> None:
    _draw_series(axes, series)
    _label_axes(axes, "Hit rate by letters typed, cumulative", "Letters typed", "Words offered by then")


def _draw_hit_rates(axes: Axes, series: dict[str, dict[Any, float]]) -> None:
    _draw_series(axes, series)
    _label_axes(axes, "Hit rate by letters typed", "Letters typed", "Queries whose target is offered")


def _draw_series(axes: Axes, series: dict[str, dict[Any, float]]) -> None:
    """Draw a labelled line for each of `series`, which maps integers to fractions.

    A single series has each value written beside its point.
    """
    for index, (label, points) in enumerate(series.items()):
        color, marker = SERIES_STYLES[index]
        counts, fractions = list(map(int, points)), list(points.values())
        # Later markers are smaller, so that equal series do not hide each other.
        axes.plot(counts, fractions, color=color, marker=marker, markersize=7.5 - 2 * index, label=label)
        if len(series) == 1:
            for point in zip(counts, fractions, strict=True):
                axes.annotate(
                    f"{point[1]:.1%}", point, (4, -15), textcoords="offset points", ha="left", fontsize=8
                )
    axes.set_ylim(0, 1.03)
    axes.margins(x=0.12)
    axes.set_xticks(sorted({int(count) for points in series.values() for count in points}))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_line_changes(axes: Axes, run_a: Run, run_b: Run) -> None:
    """Draw the number of lines with each gain, in the colour of the run that did better on them."""
    line_counts = Counter(change["gain"] for change in iter_line_changes(run_a, run_b))
    groups = {
        -1: ("A is better", SERIES_STYLES[0][0]),
        0: ("Equal", NEUTRAL_COLOR),
        1: ("B is better", SERIES_STYLES[1][0]),
    }
    for sign, (label, color) in groups.items():
        if counts := {gain: count for gain, count in line_counts.items() if np.sign(gain) == sign}:
            axes.bar(
                list(counts), list(counts.values()), color=color, label=f"{label}: {sum(counts.values())}"
            )
    axes.set_xlim(min(*line_counts, -1) - 0.7, max(*line_counts, 1) + 0.7)
    axes.margins(y=0.3)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True))
    x_label = "Keys that B saves beyond A" if run_a.measure == "savings" else "Hits in B minus hits in A"
    _label_axes(axes, "Change in each line", x_label, "Lines")


def _label_axes(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    """Give `axes` its `title` and axis labels, a grid, and a legend if anything on it has a label."""
    axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.grid(axis="y", color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_legend_handles_labels()[0]:
        for text in axes.legend(fontsize=9).get_texts():
            text.set_parse_math(False)  # a file name may contain dollar signs
