"""Terminal output: progress bars, and metrics formatted as text."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tqdm import tqdm

PERCENTAGE_METRICS = {"answered", "exact", "fill", "hit_rate", "offered_within_two_letters", "savings"}
# Data for pairing and plotting runs, which the text report omits.
JSON_ONLY_KEYS = {"latencies_ms", "offered_by_letters_typed", "per_line", "text_sha256"}


def show_progress[Item](items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    """Return an iterable of `items` that draws a progress bar on standard error, if that is a terminal."""
    return tqdm(items, title, total, leave=False, disable=None)


def format_report(metrics: Mapping[str, Any]) -> str:
    """Return `metrics` as text: a list of its scalar values, then a titled section for each nested mapping.

    A mapping whose values are all mappings of scalars becomes a table, with a row for each of them.
    """
    shown_metrics = {name: value for name, value in metrics.items() if name not in JSON_ONLY_KEYS}
    return "\n\n".join(_iter_sections(shown_metrics, []))


def _iter_sections(metrics: Mapping[str, Any], key_path: list[str]) -> Iterator[str]:
    """Yield the text of each section of `metrics`, which is nested under the keys `key_path`."""
    title = _format_label(", ".join(key_path)) + "\n" if key_path else ""
    nested = {name: value for name, value in metrics.items() if isinstance(value, Mapping)}
    scalars = {name: value for name, value in metrics.items() if name not in nested}
    if scalars:
        yield title + _format_scalars(scalars)
    elif nested and not any(isinstance(cell, Mapping) for row in nested.values() for cell in row.values()):
        yield title + _format_table(nested)
        return
    for name, value in nested.items():
        yield from _iter_sections(value, [*key_path, name])


def _format_scalars(scalars: Mapping[str, Any]) -> str:
    """Return a line with the name and value of each of `scalars`."""
    cells = [(_format_label(name), cell) for name, cell in _format_cells(scalars).items()]
    return render_columns(cells, tablefmt="plain")


def _format_table(rows: Mapping[str, Mapping[str, Any]]) -> str:
    """Return a table with a line for each of `rows`, and a column for each key that any of them has."""
    cell_rows = {name: _format_cells(row) for name, row in rows.items()}
    columns = list(dict.fromkeys(column for cells in cell_rows.values() for column in cells))
    header = ["", *map(_format_label, columns)]
    body = [
        [_format_label(name), *(cells.get(column, "-") for column in columns)]
        for name, cells in cell_rows.items()
    ]
    return render_columns(body, headers=header, colalign=["left", *["right"] * len(columns)])


def _format_cells(scalars: Mapping[str, Any]) -> dict[str, str]:
    """Return each of `scalars` as text. An `interval` belongs to the preceding metric; None omits it."""
    cells: dict[str, str] = {}
    for name, value in scalars.items():
        if name != "interval":
            cells[name] = _format_value(name, value)
        elif value:
            cells[name] = " to ".join(_format_value(list(cells)[-1], bound) for bound in value) + " (95%)"
    return cells


def render_columns(rows: Iterable[Iterable[str]], **tabulate_options: Any) -> str:
    """Return `rows`, whose cells are already formatted, laid out in columns by tabulate."""
    from tabulate import tabulate  # imported late, to keep it out of the process whose memory is measured

    return tabulate(rows, disable_numparse=True, **tabulate_options)


def _format_value(name: str, value: object) -> str:
    """Return `value` as text. The metric's `name` decides whether a float is shown as a percentage."""
    if isinstance(value, float):
        return f"{value:.1%}" if name in PERCENTAGE_METRICS or name.startswith("top_") else f"{value:.2f}"
    return "-" if value is None else escape_unprintable(str(value))


def _format_label(name: str) -> str:
    return escape_unprintable(name.replace("_", " "))


def escape_unprintable(text: str) -> str:
    """Return `text`, escaped if it has unprintable characters: a file must not control the terminal."""
    return text if text.isprintable() else ascii(text)
