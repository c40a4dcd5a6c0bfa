"""Parsing of transcripts, in which a label such as "Name:" starts each turn."""

from collections import Counter

import regex

from predictor.importers.chat import MAX_TITLE_LINES, split_message
from predictor.importers.patterns import CLOCK_TIME_REGEX, compile_term_pattern
from predictor.importers.speakers import is_name
from predictor.text.normalization import normalize_whitespace
from predictor.text.parser import Turn

MAX_LABEL_WORD_COUNT = 4  # a longer label starts a turn only if there is other evidence that it is a name
# The minimum fraction of a transcript's lines with a label, by the evidence that the labels are speakers.
MIN_LABELED_RATIO = 0.8  # a label recurs
MIN_NAMED_RATIO = 0.3  # a name recurs, or one of several is the first person
MIN_DIALOGUE_RATIO = 0.05  # several names recur or one is the first person, from the start of the text

_LABELED_LINE_PATTERN = regex.compile(  # an optional time, a label of up to eight words, and the text
    rf"(?:> (?=[^:]++:$))?"
    rf"(?P<time>\P{{L}}{{0,24}}{CLOCK_TIME_REGEX}\W{{1,4}}|[^:]{{0,200}}?{CLOCK_TIME_REGEX}(?:\]| -) )?"
    r"(?P<label>(?:[^\s:]{1,30}+ ?){1,8}+):(?![/)(]|(?<=\d:)\d)\s?(?P<text>.*)"
)


def parse_transcript(text: str, *, assume_transcript: bool) -> list[Turn] | None:
    """Return the turns of `text`, or None if it is not a transcript.

    A turn starts with "Name: words", or with "Name:" on its own line, as Telegram copies messages on a phone.
    If `assume_transcript` is true, one label suffices.
    """
    lines = normalize_whitespace(text).splitlines()
    matches = {
        index: match
        for index, line in enumerate(lines)
        if ":" in line and (match := _LABELED_LINE_PATTERN.fullmatch(line))
    }
    labels = _select_labels(matches, len(lines))
    timed_line_count = sum(bool(matches[index]["time"]) for index in labels)
    if not labels or not (assume_transcript or _is_transcript(labels, timed_line_count, len(lines))):
        return None
    turns: list[Turn] = []
    for start, end in zip(labels, [*list(labels)[1:], len(lines)], strict=True):
        turns += split_message(labels[start], "\n".join([matches[start]["text"], *lines[start + 1 : end]]))
    return turns


def _select_labels(matches: dict[int, regex.Match[str]], line_count: int) -> dict[int, str]:
    """Return the labels that start a turn, by line index, given the `matches` among `line_count` lines."""
    labels = {index: match["label"].strip() for index, match in matches.items()}
    label_counts = Counter(labels.values())
    standalone_labels = {labels[index] for index, match in matches.items() if not match["text"]}
    if 2 * sum(label_counts[label] for label in standalone_labels) > len(labels) and not any(
        match["text"] for index, match in matches.items() if labels[index] in standalone_labels
    ):  # names are on their own lines, so a colon within a line is part of a message unless it follows a name
        return {
            index: label for index, label in labels.items() if label in standalone_labels or is_name(label)
        }
    if len(labels) >= MIN_LABELED_RATIO * line_count:
        return labels
    return {
        index: label
        for index, label in labels.items()
        if len(label.split()) <= MAX_LABEL_WORD_COUNT or label_counts[label] > 1 or is_name(label)
    }


def _is_transcript(labels: dict[int, str], timed_line_count: int, line_count: int) -> bool:
    """Return whether `labels`, keyed by index among `line_count` lines, are speakers instead of headings.

    `timed_line_count` of the labels follow a time, and count twice.
    """
    is_common = compile_term_pattern("labels", "common").fullmatch
    label_counts = Counter(label for label in labels.values() if not is_common(label))
    name_counts = {
        label: count for label, count in label_counts.items() if is_name(label) or " " not in label
    }
    recurring_name_count = sum(count > 1 for count in name_counts.values())
    has_first_person = len(name_counts) > 1 and any(
        map(compile_term_pattern("labels", "first_person").fullmatch, name_counts)
    )
    labeled_ratio = (label_counts.total() + timed_line_count) / line_count
    named_ratio = sum(name_counts.values()) / line_count
    if 1 < len(label_counts) < label_counts.total() and labeled_ratio >= MIN_LABELED_RATIO:
        return True
    if (recurring_name_count > 1 or has_first_person) and min(labels) < MAX_TITLE_LINES:
        return named_ratio >= MIN_DIALOGUE_RATIO
    return (recurring_name_count > 0 or has_first_person) and named_ratio >= MIN_NAMED_RATIO
