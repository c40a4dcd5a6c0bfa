"""Formats tables and intervals as the docs do."""

from collections.abc import Iterable, Sequence


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table of `rows` under `header`."""

    def format_row(cells: Sequence[object]) -> str:
        return "|" + "".join(f" {cell} |" if cell != "" else " |" for cell in cells)

    return "\n".join([format_row(header), "|---" * len(header) + "|", *map(format_row, rows)])


def format_interval(interval: Sequence[float] | None, scale: float = 100, digit_count: int = 1) -> str:
    """Return the bounds of `interval` times `scale`, as in "65.0–66.3", or "" if it is None."""
    return "–".join(f"{scale * bound:.{digit_count}f}" for bound in interval or ())


def format_optional(value: float | None, format_spec: str) -> str:
    """Return `value` formatted by `format_spec`, or "-" if the sample was too small to give one."""
    return "-" if value is None else format(value, format_spec)
