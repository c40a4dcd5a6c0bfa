"""Plots the peer benchmark: query latency against the peer's, and a query's time by stage."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from peers.queries import PEER_NAME
from predictor.evaluation.metrics import Metrics

PLOTTED_STATISTICS = [("fresh", "median"), ("fresh", "p95"), ("typing", "mean")]  # (section, statistic)
SYSTEM_COLORS = ["#9aa0a6", "#0072b2"]
STAGE_STYLES = {  # (label, colour)
    "products": ("Matrix products", "#0072b2"),
    "attention": ("Attention", "#56b4e9"),
    "softmax": ("Softmax", "#009e73"),
    "other": ("Other kernels", "#cc79a7"),
    "search": ("Search and Python", "#e69f00"),
}


def save_plot(report: Metrics, path: Path) -> None:
    """Plot the "fresh", "typing" and "breakdown_ms" sections of `report` to the image file `path`."""
    figure = Figure(figsize=(12, 4.8), dpi=130, layout="constrained")
    latency_axes, stage_axes = figure.subplots(1, 2)
    _plot_latency(latency_axes, report)
    _plot_stages(stage_axes, report["breakdown_ms"])
    for axes in latency_axes, stage_axes:
        axes.invert_yaxis()
        axes.set_xlabel("milliseconds")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3, frameon=False, fontsize=9)
    figure.savefig(path)


def _plot_latency(axes: Axes, report: Metrics) -> None:
    """Draw on `axes` a group of bars for each latency statistic in `report`, with one bar per system."""
    system_names = list(report["fresh"])
    bar_height = 0.8 / len(system_names)
    for i, name in enumerate(system_names):
        cells = [(report[section][name], statistic) for section, statistic in PLOTTED_STATISTICS]
        bars = axes.barh(
            [group - 0.4 + (i + 0.5) * bar_height for group in range(len(cells))],
            [row[f"{statistic}_ms"] for row, statistic in cells],
            bar_height,
            color=SYSTEM_COLORS[i],
            label="Switchify's policy, in llama.cpp" if name == PEER_NAME else f"predictor, {name}",
        )
        labels = [
            f"{row[f'{statistic}_ms']:.1f}"
            + ("" if name == PEER_NAME else f"  ({row[f'{statistic}_speedup']:.1f}×)")
            for row, statistic in cells
        ]
        axes.bar_label(bars, labels, padding=4)
    axes.set_yticks(
        range(len(PLOTTED_STATISTICS)),
        [f"{section.title()}, {statistic}" for section, statistic in PLOTTED_STATISTICS],
    )
    axes.margins(x=0.15)
    axes.set_title("Latency of a query", loc="left", fontweight="bold")


def _plot_stages(axes: Axes, breakdown: Metrics) -> None:
    """Draw on `axes` a stacked bar of stage times for each row of `breakdown`, and its bandwidth limit."""
    rows = list(breakdown.values())
    positions = range(len(rows))
    bar_ends = [0.0] * len(rows)
    for stage, (label, color) in STAGE_STYLES.items():
        stage_ms = [row[stage] for row in rows]
        bars = axes.barh(positions, stage_ms, 0.5, left=bar_ends, color=color, label=label)
        bar_ends = [end + width for end, width in zip(bar_ends, stage_ms, strict=True)]
    axes.bar_label(bars, [f"{end:.1f}" for end in bar_ends], padding=4)
    axes.vlines(
        [row["bandwidth_limit"] for row in rows],
        [position - 0.33 for position in positions],
        [position + 0.33 for position in positions],
        "black",
        label="Bandwidth limit of its passes",
    )
    axes.set_yticks(positions, [name.title() for name in breakdown])
    axes.set_xlim(0, 1.15 * max(bar_ends))
    axes.set_title("Where a mean query's time goes", loc="left", fontweight="bold")
