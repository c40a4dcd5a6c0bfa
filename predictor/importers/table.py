"""Parsing of delimited tables (CSV and TSV), with detection of the delimiter and the header row."""

import csv
from collections import Counter
from io import StringIO
from itertools import dropwhile, pairwise
from typing import NamedTuple, Self

import regex

from predictor.errors import InputError
from predictor.importers.patterns import compile_term_pattern
from predictor.text.normalization import normalize_whitespace, normalize_word

TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
SAMPLE_ROW_COUNT = 50  # rows that are examined to detect the delimiter
MAX_TITLE_ROW_COUNT = 8  # non-empty rows above a header
MAX_COLUMN_COUNT = 200
MAX_HEADING_CHARACTERS = 40
# The keys of `[columns]` in imports.toml.
COLUMN_ROLES = ("text", "shortcut", "sender", "recipient", "person", "direction", "own_flag", "type", "other")

_DELIMITERS = "\t;,|"  # in order of preference, so that a tie goes to the one that is rarer in prose
_DELIMITER_DECLARATION_PATTERN = regex.compile(r'\A\s*+"?sep=(.)"?$', regex.M)  # Excel's optional first line
# A tab, a semicolon with no space after it, or two such commas outside a number.
_NON_PROSE_DELIMITER_PATTERN = regex.compile(r'\t|;"?\p{L}|^[^,]*+,(?!\s|\d{3}\b)[^,]*+,\S')


class Row(NamedTuple):
    """A non-empty row of a table."""

    cells: list[str]  # stripped, and without trailing empty cells
    line_number: int  # of the row's last line
    # Whether a space follows an unquoted comma or semicolon at which the row was split, as in a sentence.
    has_spaced_delimiter: bool


class Table(NamedTuple):
    """A parsed table. Methods identify its columns by 0-based index."""

    header: Row | None  # None if no header row was recognised
    rows: list[Row]  # the data rows
    delimiter: str

    @classmethod
    def parse(cls, text: str, column: str | None = None) -> Self:
        """Return the table in `text`, without any title above its header. `column` may be a heading.

        Raises:
            InputError: A row is malformed or wider than the header, or data precedes an apparent header.
        """
        delimiter = _detect_delimiter(text)
        rows = _parse_rows(_DELIMITER_DECLARATION_PATTERN.sub("", text), delimiter)
        rows = list(dropwhile(lambda row: row.cells[0].startswith("# "), rows))  # comments by the exporter
        header_index = _find_header_index(rows, column)
        if header_index is None:
            _reject_title(rows)
            table = cls(None, rows, delimiter)
        else:
            table = cls(rows[header_index], rows[header_index + 1 :], delimiter)
        for row in table.rows:
            if len(row.cells) > MAX_COLUMN_COUNT:
                raise InputError(f"line {row.line_number} has more than {MAX_COLUMN_COUNT} columns")
            if table.header and len(row.cells) > len(table.header.cells) and delimiter != "\t":
                raise InputError(
                    f"line {row.line_number} has more columns than the header; "
                    f'give each column a heading, and quote any text that contains "{delimiter}"'
                )
        return table

    @property
    def nonempty_columns(self) -> list[int]:
        """The indices of the columns that have at least one non-empty data cell."""
        return sorted({index for row in self.rows for index, cell in enumerate(row.cells) if cell})

    def get_cells(self, index: int) -> list[str]:
        """Return the data cells of the column `index`, with "" for a row that is too short."""
        return [cells[index] if index < len(cells) else "" for cells, _, _ in self.rows]

    def find_columns(self, *roles: str) -> list[int]:
        """Return the indices of the columns whose headings denote one of `roles`, from `COLUMN_ROLES`."""
        headings = self.header.cells if self.header else ()
        return [index for index, heading in enumerate(headings) if _get_roles(heading).intersection(roles)]

    def resolve_column(self, column: str | None) -> int:
        """Return the index of `column`: a heading, a 1-based number, or None for the only non-empty column.

        Raises:
            InputError: With the code "column_required", if `column` is not found, or is None but there are
                several columns. The message lists the columns' numbers, and only those headings that
                imports.toml contains, because any other cell may be a message.
        """
        nonempty_indices = self.nonempty_columns
        if column is None and len(nonempty_indices) < 2:
            return nonempty_indices[0] if nonempty_indices else 0
        headings = self.header.cells[:MAX_COLUMN_COUNT] if self.header else []
        for index, heading in enumerate(headings):
            if _matches_heading(heading, column):
                return index
        numbers = range(1, max(len(headings), max(nonempty_indices, default=0) + 1) + 1)
        if column and column in map(str, numbers):
            return int(column) - 1
        labels = {
            index + 1: f" ({_normalize_heading(headings[index])})"
            for index in self.find_columns(*COLUMN_ROLES)
        }
        column_list = ", ".join(f"{number}{labels.get(number, '')}" for number in numbers)
        reason = "the table has several columns" if column is None else "the table has no such column"
        raise InputError(
            f"{reason}; set column to a heading or to one of these numbers: {column_list}",
            code="column_required",
        )


def is_table(text: str, suffix: str) -> bool:
    """Return whether `text`, from a file with the extension `suffix`, is a table.

    Prose also contains commas, so a table of two comma-separated columns needs `suffix` or a header.
    """
    if suffix in TABLE_SUFFIXES or _DELIMITER_DECLARATION_PATTERN.match(text):
        return True
    sample = _get_sample(text)
    lines = [line.strip() for line in sample.split("\n") if line.strip()]
    delimited_line_count = sum(bool(_NON_PROSE_DELIMITER_PATTERN.search(line)) for line in lines)
    if 2 * delimited_line_count > len(lines) and (delimited_line_count > 1 or "\t" in sample):
        return True
    rows = _parse_rows(sample, _detect_delimiter(text), strict=False)
    for index, row in enumerate(rows[: MAX_TITLE_ROW_COUNT + 1]):
        if _count_headings(row) > 1 and _is_title(rows[:index], row):
            widths = [len(data_row.cells) for data_row in rows[index + 1 :]]
            return _is_certain_header(row) or 2 * widths.count(len(row.cells)) > len(widths)
    return False


def has_header(text: str) -> bool:
    """Return whether one of the first rows of the table `text` has several known headings."""
    rows = _parse_rows(_get_sample(text), _detect_delimiter(text), strict=False)
    return any(_count_headings(row) > 1 for row in rows[: MAX_TITLE_ROW_COUNT + 1])


def join_cells(text: str) -> str:
    """Return the original lines of `text`, which a spreadsheet has split at commas or quoted whole."""
    try:
        rows = csv.reader(StringIO(text), delimiter=_detect_delimiter(text))
        return "\n".join(",".join(row).rstrip(",") for row in rows)
    except csv.Error:
        raise InputError(f"line {rows.line_num} is in a quoted cell that is never closed") from None


def _parse_rows(text: str, delimiter: str, *, strict: bool = True) -> list[Row]:
    """Return the non-empty rows of `text`, split at `delimiter`.

    A malformed row raises `InputError` if `strict`: an unclosed quotation mark would otherwise merge other
    people's rows into a cell. If not `strict`, the rows before it are returned.
    """
    lines = StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows: list[Row] = []
    spaced_delimiter, start = f"{delimiter} ", 0
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                is_spaced = (
                    delimiter in ",;"
                    and len(cells) > 1
                    and "".join(lines[start : reader.line_num]).count(spaced_delimiter)
                    > sum(cell.count(spaced_delimiter) for cell in raw_cells)
                )
                rows.append(Row(cells, reader.line_num, is_spaced))
            start = reader.line_num
    except csv.Error:
        if strict:
            raise InputError(
                f"the row at line {start + 1} cannot be read; "
                "it may have a quotation mark that is never closed, or that does not enclose a whole cell"
            ) from None
    return rows


def _detect_delimiter(text: str) -> str:
    """Return the declared delimiter, or the one that gives the most sample rows of `text` the same width."""
    if (declaration := _DELIMITER_DECLARATION_PATTERN.match(text)) and declaration[1] in _DELIMITERS:
        return declaration[1]
    sample = _get_sample(text)

    def count_consistent_rows(delimiter: str) -> tuple[int, bool]:
        try:
            widths = Counter(
                map(len, csv.reader(StringIO(sample), delimiter=delimiter, skipinitialspace=True))
            )
        except csv.Error:
            return 0, False
        row_count = max((count for width, count in widths.items() if width > 1), default=0)
        return row_count, not row_count and delimiter == ","

    return max(_DELIMITERS, key=count_consistent_rows)


def _get_sample(text: str) -> str:
    """Return the first `SAMPLE_ROW_COUNT` lines of `text`."""
    return "\n".join(text.split("\n", SAMPLE_ROW_COUNT)[:SAMPLE_ROW_COUNT])


def _find_header_index(rows: list[Row], column: str | None) -> int | None:
    """Return the index of the header among `rows`, or None if all of them are data.

    A header has two different columns, unless `column` names its only one, and follows nothing but a title.

    Raises:
        InputError: A row that can only be a header follows rows that may be data.
    """
    for index, row in enumerate(rows[: MAX_TITLE_ROW_COUNT + 1]):
        has_column = any(_matches_heading(cell, column) for cell in row.cells) and not str(column).isdigit()
        if len(set(filter(None, row.cells))) < 2:
            if (
                has_column
                and all(len(other_row.cells) < 2 for other_row in rows[index:])
                and _is_title(rows[:index], row)
            ):
                return index
            continue
        heading_count = _count_headings(row)
        # One known heading may be an entry with its shortcut, unless the other cells resemble headings too.
        is_plausible = heading_count and (len(row.cells) > 2 or all(cell.istitle() for cell in row.cells))
        if (has_column or heading_count > 1 or (is_plausible and index == 0)) and _is_title(
            rows[:index], row
        ):
            return index
        if _is_certain_header(row):
            raise InputError(
                f"line {row.line_number} is a header, but has data above it; make it the first row"
            )
    return None


def _reject_title(rows: list[Row]) -> None:
    """Raise `InputError` if the first of `rows` is one cell of several words, above the only empty row."""
    gap_count = sum(second.line_number - first.line_number > 1 for first, second in pairwise(rows))
    if (
        gap_count == 1
        and len(rows[0].cells) == 1
        and " " in rows[0].cells[0]
        and rows[1].line_number - rows[0].line_number > 1
    ):
        raise InputError(
            f"line {rows[0].line_number} may be a title; delete either it or the empty row below it"
        )


def _is_title(rows: list[Row], header: Row) -> bool:
    """Return whether `rows`, which are all those above `header`, are a title instead of data."""
    if not rows:
        return True
    is_separated = header.line_number - rows[-1].line_number > 1
    is_narrower = all(sum(map(bool, row.cells)) < len(header.cells) for row in rows)
    if len(header.cells) > 2:
        return is_separated or is_narrower
    if len(header.cells) == 1:
        return is_separated
    # Above two columns, a row of one cell may be an entry with no shortcut.
    if _is_certain_header(header):
        return is_separated or (is_narrower and len(rows) == 1)
    return is_separated and is_narrower and len(rows) == 1


def _is_certain_header(row: Row) -> bool:
    """Return whether `row` has headings for a text, other than "name", and for its shortcut or sender."""
    roles = list(map(_get_roles, row.cells[:MAX_COLUMN_COUNT]))
    return {"text"} in roles and ({"shortcut"} in roles or {"sender"} in roles)


def _count_headings(row: Row) -> int:
    """Return how many different cells of `row` are headings in imports.toml."""
    return sum(bool(_get_roles(cell)) for cell in set(row.cells[:MAX_COLUMN_COUNT]))


def _get_roles(heading: str) -> set[str]:
    """Return the `COLUMN_ROLES` that `heading` denotes. Underscores and hyphens are equivalent to spaces."""
    if len(heading) > MAX_HEADING_CHARACTERS:
        return set()
    words = regex.sub(r"[_-]|(?<=\p{Ll})(?=\p{Lu}\p{Ll})", " ", _normalize_heading(heading))
    return {role for role in COLUMN_ROLES if compile_term_pattern("columns", role).fullmatch(words)}


def _normalize_heading(heading: str) -> str:
    return " ".join(normalize_whitespace(heading).split())


def _matches_heading(heading: str, column: str | None) -> bool:
    return column is not None and normalize_word(_normalize_heading(heading)) == normalize_word(
        column.strip()
    )
