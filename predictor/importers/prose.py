"""Verification that a text of no known format is prose or a list, and so contains only the user's words."""

from collections import Counter
from itertools import pairwise

import regex

from predictor.errors import InputError
from predictor.importers.patterns import (
    CLOCK_TIME_REGEX,
    TIMESTAMP_LINE_PATTERN,
    compile_boilerplate_pattern,
)
from predictor.importers.speakers import is_name, normalize_name
from predictor.text_files import get_line_number

MIN_TIMESTAMP_COUNT = 3  # this many lines with a timestamp are rejected in a text of any length
MIN_STRUCTURED_RATIO = 0.2  # otherwise, the fraction of lines with a timestamp, a name or program syntax
MIN_RECURRING_RATIO = 0.7  # the fraction of apparent names that must recur for them to be speakers

_SYNTAX_PATTERN = regex.compile(
    r"""^[ \t]*+(?:
        [\[\]{}()]++[,;]?$ | .*+(?<=\{|\w\(.{0,200}\);)          # a block, or a statement
      | (?:(?:export|const|let|var|set)\ )?[\w.$\[\]-]++\ ?[:+]?=  # an assignment
      | [a-z][\w.]*+\((?!\w\w?\)).*\)$                             # a call
      | (?:def|class|function|func|fn)\ \w++[(:] | import\ [\w.]++;?$ | from\ [\w.]++\ import\b
      | \#!/ | \#include\b | \#define\b | \\[a-z]++[{\[]
      | (?:SELECT\ .{1,200}\ FROM|INSERT\ INTO|CREATE\ TABLE)\b
      | \{?"[^"\n]*+"\ ?: | -\ [a-z_]++:\ | [a-z]++_\w++:          # a key in JSON or YAML
      | (?<=[ \t])[a-z]++:(?:\ |$)
      | [A-Z-]++(?:;[A-Z]++=[^:\n]*+)?:[^\s)(]                     # a property in vCard or iCalendar
      | </?[a-zA-Z][\w:-]*+(?:\ [\w:-]++=[^<>\n]*+)?/?>(?:$|<|.*>$) # a tag
      | [^|\n]*+\|[^|\n]*+\| | :[\w*?]*+:[^\s:]++::                # a row of a table, or a hotstring
    )""",
    regex.M | regex.X,
)
_NAME_REGEX = r"(?P<name>[^\s\d].{0,40}?)"
# The ways in which a chat program, a log or a script marks a speaker, other than "Name:".
_MARKED_NAME_PATTERNS = [
    regex.compile(pattern, regex.M)
    for pattern in (
        rf"^(?:{CLOCK_TIME_REGEX} )?(?:[<\[(]|\*\*){_NAME_REGEX}(?:[>\])]|\*\*):?\s",
        rf"^(?=.{{1,48}}[>|:–—-]){_NAME_REGEX}(?:>| [-–—>|]| (?:said|says|wrote):)\s",
        rf"^(?=.{{0,80}}\d){_NAME_REGEX}(?:[\p{{Zs}},(\[—–·-]{{1,4}}(?:\p{{L}}++,? (?:at )?)?|\n)"
        rf"{CLOCK_TIME_REGEX}(?:[)\]:]|$)",
        rf"^{CLOCK_TIME_REGEX}\s(?P<name>\p{{Lu}}\p{{L}}++)\s",
    )
]
_BARE_NAME_PATTERN = regex.compile(
    r"^(?P<name>\p{Lu}[\p{L}\p{M}'’-]*+(?: \p{Lu}[\p{L}\p{M}'’-]*+){0,3})$", regex.M
)


def reject_syntax(text: str, unit: str) -> None:
    """Raise `InputError` if many lines of `text` have the syntax of a program or a data format.

    The message gives the number of the first such line, which it calls a `unit`, and none of its text.
    """
    offsets = [match.start() for match in _SYNTAX_PATTERN.finditer(text)]
    if offsets and len(offsets) >= _get_min_count(text):
        raise _build_error(text, offsets[0], unit, "has the syntax of a program or a data format")


def reject_conversation(text: str, unit: str) -> None:
    """Raise `InputError` if `text` has recurring timestamps or names, or a quoted mail.

    The message gives the number of the first such line, which it calls a `unit`, and none of its text.
    """
    min_count = _get_min_count(text)
    offsets = [match.start() for match in TIMESTAMP_LINE_PATTERN.finditer(text)]
    if len(offsets) >= min(min_count, MIN_TIMESTAMP_COUNT):
        raise _build_error(text, offsets[0], unit, "has one of several timestamps, as in a chat or a log")
    if offsets := _find_speaker_offsets(text, min_count):
        raise _build_error(text, offsets[0], unit, "has a name that recurs, as in a chat")
    if heading := compile_boilerplate_pattern("quotations").search(text):
        raise _build_error(text, heading.start(), unit, "starts a quoted or forwarded mail")


def _get_min_count(text: str) -> float:
    """Return how many lines of `text` must share a structure for it to be rejected."""
    return max(2, MIN_STRUCTURED_RATIO * sum(bool(line.strip()) for line in text.split("\n")))


def _build_error(text: str, offset: int, unit: str, cause: str) -> InputError:
    return InputError(
        f"{unit} {get_line_number(text, offset)} {cause}, and the format is not recognised; "
        "copy only your own words to a plain text file"
    )


def _find_speaker_offsets(text: str, min_count: float) -> list[int]:
    """Return the offsets of the lines of `text` that name a recurring speaker, or [] if under `min_count`."""
    for pattern in (*_MARKED_NAME_PATTERNS, _BARE_NAME_PATTERN):
        matches = list(pattern.finditer(text))
        if len(matches) < min_count:
            continue
        label_counts = Counter(match["name"] for match in matches)
        names = {label for label, count in label_counts.items() if count > 1 and _is_speaker(label)}
        name_matches = [match for match in matches if match["name"] in names]
        if len(name_matches) < max(min_count, MIN_RECURRING_RATIO * len(matches)):
            continue
        # A list may repeat capitalized words too, but a chat has a message after each name.
        if pattern is not _BARE_NAME_PATTERN or (
            len(names) > 1
            and all(text[first.end() : second.start()].strip() for first, second in pairwise(name_matches))
        ):
            return [match.start() for match in name_matches]
    return []


def _is_speaker(label: str) -> bool:
    """Return whether `label` is a name, or a one-word user name in any letter case."""
    return is_name(normalize_name(label if " " in label else label.capitalize()))
