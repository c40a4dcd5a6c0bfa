"""The paired comparison of two outputs of `predictor evaluate --json`."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from predictor.errors import InputError, PredictorError
from predictor.evaluation.datasets import QueryDataset, hash_texts, parse_json, read_dataset
from predictor.evaluation.metrics import Metrics, estimate_statistic
from predictor.evaluation.report import escape_unprintable, render_columns
from predictor.evaluation.sources import SOURCES, find_cached_dataset
from predictor.text_files import read_text

MAX_SHOWN_CHARACTERS = 70
MEASURE_LABELS = {"savings": "savings", "all_keys_savings": "savings over all keys", "hit_rate": "hit rate"}
_RESULT_NEUTRAL_SETTINGS = {"file", "threads"}

type Count = Annotated[int, Field(ge=0, lt=2**40)]


class LineRecord(BaseModel, ABC):
    """A record of `per_line`."""

    line: Count

    @abstractmethod
    def get_count(self) -> int:
        """Return the keys or hits by which this line is listed."""

    @abstractmethod
    def get_ratios(self) -> dict[str, tuple[int, int]]:
        """Return this line's (numerator, denominator) for each measure."""


class TypedLine(LineRecord):
    """A record of `per_line` in a run that measured savings."""

    keys: Count
    keys_unaided: Count
    all_keys: Count
    all_keys_unaided: Count

    def get_count(self) -> int:
        return self.keys

    def get_ratios(self) -> dict[str, tuple[int, int]]:
        return {
            "savings": (self.keys_unaided - self.keys, self.keys_unaided),
            "all_keys_savings": (self.all_keys_unaided - self.all_keys, self.all_keys_unaided),
        }


class QueryLine(LineRecord):
    """A record of `per_line` in a run that measured hit rates."""

    hit: bool

    def get_count(self) -> int:
        return int(self.hit)

    def get_ratios(self) -> dict[str, tuple[int, int]]:
        return {"hit_rate": (int(self.hit), 1)}


class RunSettings(BaseModel):
    """The `settings` of a run. Those that are not declared here are only displayed."""

    model_config = ConfigDict(extra="allow")

    limit: Count
    every: Count
    file: str


class SavingsEstimate(BaseModel):
    savings: float
    interval: tuple[float, float] | None


class Report[Record: LineRecord](BaseModel):
    """The part of `evaluate --json` that a comparison and its plot use."""

    text_sha256: str
    settings: RunSettings
    per_line: list[Record] = Field(min_length=1)
    savings: float | None = None
    interval: tuple[float, float] | None = None
    savings_by_slots: dict[int, SavingsEstimate] = {}
    offered_by_letters_typed: dict[int, float] = {}
    by_prefix_length: dict[int, dict[str, float]] = {}


class Run(NamedTuple):
    """One output of `evaluate --json`."""

    path: Path
    measure: Literal["savings", "hit_rate"]
    report: Report[TypedLine] | Report[QueryLine]


def read_run(path: Path) -> Run:
    """Return the run in the JSON file `path`, or raise `InputError` if it cannot be compared."""
    text = read_text(path)
    try:
        match json.loads(text):
            case {"settings": {"verb": "letters" | "phrases" as method}}:
                raise InputError(
                    f"{path} is a run of --verb {method}; only runs of --verb words can be compared",
                    code="unsupported_run",
                )
            case {"savings": None}:
                raise InputError(f"{path} is a run on no words", code="unsupported_run")
            case {"per_line": _, "savings": _}:
                return Run(path, "savings", parse_json(Report[TypedLine], text, str(path)))
            case {"per_line": _, "hit_rate": _}:
                return Run(path, "hit_rate", parse_json(Report[QueryLine], text, str(path)))
            case {"settings": {"verb": _}}:
                raise InputError(
                    f"{path} is from an older release, and has no per-line results; "
                    "run `predictor evaluate --json` again",
                    code="outdated_run",
                )
    except json.JSONDecodeError, RecursionError:
        pass
    raise InputError(f"{path} is not the output of `predictor evaluate --json`", code="not_a_run")


def compare_runs(run_a: Run, run_b: Run, line_count: int) -> Metrics:
    """Return `run_b` minus `run_a` in each measure, and the `line_count` lines that gained and lost most.

    Raises:
        InputError: The runs are not on the same text.
    """
    _check_same_text(run_a, run_b)
    ratios = [
        (record_a.get_ratios(), record_b.get_ratios())
        for record_a, record_b in zip(run_a.report.per_line, run_b.report.per_line, strict=True)
    ]
    differences = {
        measure: _estimate_difference([(*a[measure], *b[measure]) for a, b in ratios])
        for measure in ratios[0][0]
    }
    changes = list(iter_line_changes(run_a, run_b))
    gains = sorted((change for change in changes if change["gain"] > 0), key=lambda change: -change["gain"])
    losses = sorted((change for change in changes if change["gain"] < 0), key=lambda change: change["gain"])
    settings_a, settings_b = (run.report.settings.model_dump() for run in (run_a, run_b))
    return {
        "a": str(run_a.path),
        "b": str(run_b.path),
        "measure": run_a.measure,
        **differences,
        "lines": len(changes),
        "lines_gained": len(gains),
        "lines_lost": len(losses),
        "gained_most": gains[:line_count],
        "lost_most": losses[:line_count],
        "changed_settings": {
            name: {"a": settings_a.get(name), "b": settings_b.get(name)}
            for name in settings_a | settings_b
            if settings_a.get(name) != settings_b.get(name) and name not in _RESULT_NEUTRAL_SETTINGS
        },
    }


def iter_line_changes(run_a: Run, run_b: Run) -> Iterator[Metrics]:
    """Yield each line's number, its keys or hits in both runs, and its `gain`, which is positive if B won.

    The replies of a dialogue share a line, so each also has its `turn`, from 2.
    """
    records_a, records_b = run_a.report.per_line, run_b.report.per_line
    has_replies = len({record.line for record in records_a}) < len(records_a)
    reply_counts = Counter[int]()
    for record_a, record_b in zip(records_a, records_b, strict=True):
        reply_counts[record_a.line] += 1
        a, b = record_a.get_count(), record_b.get_count()
        turn = {"turn": reply_counts[record_a.line] + 1} if has_replies else {}
        gain = a - b if run_a.measure == "savings" else b - a
        yield {"line": record_a.line, **turn, "a": a, "b": b, "gain": gain}


def find_texts(runs: Sequence[Run], text_path: Path | None) -> dict[int, list[str]]:
    """Return the texts of the first of `runs` by line number, or none if no file matches the run's hash.

    The file is `text_path`, or else the one that a run names, in the working directory, beside the run or in
    the cache. Nothing is downloaded.

    Raises:
        InputError: `text_path` is not the evaluated text.
    """
    if text_path:
        return _read_texts(runs[0], text_path)
    for run in runs:
        file = run.report.settings.file
        paths = [Path(file), run.path.parent / file, find_cached_dataset(file) if file in SOURCES else None]
        for path in paths:
            with suppress(PredictorError, OSError):
                if path and path.is_file():
                    return _read_texts(runs[0], path)
    return {}


def format_comparison(comparison: Metrics, texts: dict[int, list[str]]) -> str:
    """Return the result of `compare_runs` as text. The listed lines are quoted if they are in `texts`."""
    sections = [
        render_columns(
            [[name.upper(), escape_unprintable(comparison[name])] for name in "ab"], tablefmt="plain"
        ),
        _format_differences(comparison),
        f"{describe_outcome(comparison)} Lines: {comparison['lines_gained']} gained, "
        f"{comparison['lines_lost']} lost, {comparison['lines']} in all.",
    ]
    unit = "keys" if comparison["measure"] == "savings" else "hits"
    for name in "gained_most", "lost_most":
        if rows := [_format_change(change, texts) for change in comparison[name]]:
            header = ["line", f"{unit} A", f"{unit} B", "gain", "text"][: len(rows[0])]
            alignments = ["left", "right", "right", "right", "left"][: len(header)]
            sections.append(
                f"{name.replace('_', ' ')}\n" + render_columns(rows, headers=header, colalign=alignments)
            )
    if not texts and (comparison["gained_most"] or comparison["lost_most"]):
        sections.append("The evaluated text was not found. To show these lines, add --text FILE.")
    if settings := comparison["changed_settings"]:
        rows = [
            [_truncate_middle("-" if cell is None else cell, 24) for cell in (name, values["a"], values["b"])]
            for name, values in settings.items()
        ]
        sections.append("changed settings\n" + render_columns(rows, headers=["", "A", "B"]))
    return "\n\n".join(sections)


def describe_outcome(comparison: Metrics) -> str:
    """Return a sentence that says whether the interval of the main measure in `comparison` excludes zero."""
    interval = comparison[comparison["measure"]]["interval"]
    if not comparison["lines_gained"] and not comparison["lines_lost"]:
        return "No difference."
    if not interval:
        return "One line is too few for an interval."
    if interval[0] <= 0 <= interval[1]:
        return "No clear difference: the interval includes zero."
    return f"B is clearly {'better' if interval[0] > 0 else 'worse'} than A."


def _check_same_text(run_a: Run, run_b: Run) -> None:
    """Raise `InputError` unless both runs evaluated the same lines in the same order."""
    if len({(run.report.text_sha256, run.measure, len(run.report.per_line)) for run in (run_a, run_b)}) > 1:
        descriptions = (
            f"{path} has {len(report.per_line)} lines of {escape_unprintable(report.settings.file)} "
            f"(--every {report.settings.every})"
            for path, _, report in (run_a, run_b)
        )
        raise InputError(
            f"the runs are on different text, so they cannot be paired: {'; '.join(descriptions)}",
            code="different_text",
        )


def _estimate_difference(ratios: Sequence[tuple[int, int, int, int]]) -> Metrics:
    """Return a measure in both runs, and B minus A with its paired bootstrap interval.

    Each of `ratios` is one line's numerator and denominator in A, and then in B.
    """
    totals = np.array([row for row in ratios if row[1] and row[3]], float)
    if not len(totals):
        raise InputError("the runs have no line that contains a word", code="unsupported_run")
    difference, interval = estimate_statistic(totals, lambda sums: sums[2] / sums[3] - sums[0] / sums[1])
    sums = totals.sum(axis=0).tolist()
    return {"a": sums[0] / sums[1], "b": sums[2] / sums[3], "difference": difference, "interval": interval}


def _read_texts(run: Run, path: Path) -> dict[int, list[str]]:
    """Return the texts of `run` by line number, or raise `InputError` if the file `path` has other text."""
    dataset = read_dataset(path)
    if isinstance(dataset, QueryDataset):
        numbered_texts = [(number, case.text) for number, case in dataset.cases]
    else:
        numbered_texts = [(line.number, line.text) for line in dataset.lines]
    texts: dict[int, list[str]] = {record.line: [] for record in run.report.per_line}
    for number, text in numbered_texts:
        texts.get(number, []).append(text)
    if hash_texts(text for line_texts in texts.values() for text in line_texts) != run.report.text_sha256:
        raise InputError(f"{path} is not the text that {run.path} evaluated", code="different_text")
    return texts


def _format_differences(comparison: Metrics) -> str:
    """Return a table with a row for each measure in `comparison`."""
    rows = []
    for name, label in MEASURE_LABELS.items():
        if result := comparison.get(name):
            row = [label, f"{result['a']:.1%}", f"{result['b']:.1%}", f"{100 * result['difference']:+.2f}"]
            if result["interval"]:
                row.append(" to ".join(f"{100 * bound:+.2f}" for bound in result["interval"]))
            rows.append(row)
    header = ["", "A", "B", "B - A, points", "95% interval"][: len(rows[0])]
    return render_columns(rows, headers=header, colalign=["left", *["right"] * (len(header) - 1)])


def _format_change(change: Metrics, texts: dict[int, list[str]]) -> list[str]:
    """Return the table cells for one result of `iter_line_changes`."""
    label = f"{change['line']}, turn {change['turn']}" if "turn" in change else str(change["line"])
    cells = [label, str(change["a"]), str(change["b"]), f"{change['gain']:+}"]
    if texts:
        cells.append(_truncate_middle(texts[change["line"]][change.get("turn", 2) - 2], MAX_SHOWN_CHARACTERS))
    return cells


def _truncate_middle(value: Any, max_characters: int) -> str:
    """Return `value` as printable text, without its middle if it is longer than `max_characters`."""
    text, half = str(value), (max_characters - 3) // 2
    return escape_unprintable(text if len(text) <= max_characters else f"{text[:half]}...{text[-half:]}")
