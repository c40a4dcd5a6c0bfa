"""Parsing of the word lists that Gboard, Hunspell, Aspell, LibreOffice, OptiKey and AutoHotkey store."""

import regex

from predictor.errors import InputError
from predictor.text_files import SNIFF_CHARACTERS, strip_formatting

_GBOARD_HEADER_PATTERN = regex.compile(r'\s*+"?# Gboard Dictionary.*', regex.I)
# A whole cell that a spreadsheet has quoted.
_QUOTED_CELL_PATTERN = regex.compile(r'(?<![^\t\n])"((?:[^"\t]|"")*+)"(?![^\t\r\n])')
_LANGUAGE_TAG_PATTERN = regex.compile(r"[a-z]{2,3}[-_][A-Z]{2}|\w+_tag")  # a tag, or its column's heading

_WORD_COUNT_PATTERN = regex.compile(r"\s*+\d++[ \t]*+\n")  # the first line of a Hunspell dictionary
# The header of an Aspell or LibreOffice personal dictionary.
_PERSONAL_HEADER_PATTERN = regex.compile(r"\s*(?:personal_ws-.*\n|OOoUserDict1\s*\n(?:\w+:.*\n)*---\s*\n)")
_FLAGGED_STEM_PATTERN = regex.compile(r"^\p{L}[^\s/]*/\w+[ \t]*$", regex.M)
_ANNOTATION_PATTERN = regex.compile(
    r"(?<!\\)/.*|\t.*|(?<! ) ++\w\w:.*"
)  # affix flags and morphological fields
_IGNORED_LINE_PREFIXES = ("#", "*", "/", " ", "\t")  # comments, and "*" for a forbidden word

_OPTIKEY_LINE_PATTERN = regex.compile(r"(?P<entry>[^|]++)\| ?\d++")  # an entry and its usage count

_HOTSTRING_PATTERN = regex.compile(r":(?P<options>[\w*? -]*+):(?P<shortcut>.{1,40}?)::(?P<entry>.*)")
_SCRIPT_COMMENT_PATTERN = regex.compile(r"(?:^|[ \t]);.*|^#\p{L}{2}[^:]*+$")  # a comment or a directive
_SCRIPT_ESCAPE_PATTERN = regex.compile(r"\{([!#+^])\}|`([,;:%])")
_SCRIPT_KEY_PATTERN = regex.compile(r"[{}`]")  # a key such as {Enter}, or a control character


def parse_word_list(text: str, suffix: str = "") -> list[tuple[str, str]] | None:
    """Return the (entry, shortcut) pairs in `text`, or None if `text` is not a recognised word list.

    `suffix` is the file name's extension. An entry with no shortcut has "". A Hunspell dictionary gives only
    its stems, because its affix rules are in another file.
    """
    text = strip_formatting(text)
    if header := _GBOARD_HEADER_PATTERN.match(text):
        return _parse_gboard_rows(text[header.end() :])
    if header := _PERSONAL_HEADER_PATTERN.match(text):
        return _parse_stems(text[header.end() :])
    sample_lines = [line.strip() for line in text[:SNIFF_CHARACTERS].split("\n") if line.strip()]
    script_lines = [line for line in sample_lines if not _SCRIPT_COMMENT_PATTERN.match(line)]
    if suffix == ".ahk" or (script_lines and _HOTSTRING_PATTERN.match(script_lines[0])):
        return _parse_hotstrings(text)
    counted_line_count = sum(bool(_OPTIKEY_LINE_PATTERN.fullmatch(line)) for line in sample_lines)
    if 2 * counted_line_count > len(sample_lines) or (counted_line_count and suffix == ".dic"):
        return _parse_optikey_lines(text)
    header = _WORD_COUNT_PATTERN.match(text)
    if suffix == ".dic" or (header and _FLAGGED_STEM_PATTERN.search(text)):
        return _parse_stems(text[header.end() if header else 0 :])
    return None


def _parse_gboard_rows(body: str) -> list[tuple[str, str]]:
    """Return the (entry, shortcut) pairs in `body`, whose columns are shortcut, entry and language."""
    body = _QUOTED_CELL_PATTERN.sub(lambda cell: " ".join(cell[1].replace('""', '"').split()), body)
    lines = (line for line in body.splitlines() if line.strip(" ") and not regex.match(r"#\s", line))
    rows = [line.split("\t") for line in lines]
    if any(len(row) < 2 or any(map(_LANGUAGE_TAG_PATTERN.fullmatch, row[:2])) for row in rows):
        raise InputError(
            "this Gboard dictionary's columns are out of order or not separated by tabs; export it again"
        )
    return [(entry.strip(), shortcut.strip()) for shortcut, entry, *_ in rows if entry.strip()]


def _parse_optikey_lines(text: str) -> list[tuple[str, str]]:
    """Return (entry, "") for each line of the OptiKey dictionary `text`, without its usage count."""
    entries = []
    for line_number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if match := _OPTIKEY_LINE_PATTERN.fullmatch(line):
            entries.append((match["entry"].strip(), ""))
        elif "|" in line:
            raise InputError(
                f'line {line_number} of this OptiKey dictionary is not in the form "entry|count"'
            )
        elif line:
            entries.append((line, ""))
    return entries


def _parse_hotstrings(text: str) -> list[tuple[str, str]]:
    """Return (replacement, abbreviation) for each hotstring of the AutoHotkey script `text`.

    Raises:
        InputError: A line is code, or is a hotstring that runs code or presses keys.
    """
    entries = []
    for line_number, line in enumerate(text.split("\n"), 1):
        if not (code := _SCRIPT_COMMENT_PATTERN.sub("", line).strip()):
            continue
        match = _HOTSTRING_PATTERN.fullmatch(code)
        entry = _SCRIPT_ESCAPE_PATTERN.sub(r"\1\2", match["entry"]).strip() if match else ""
        if not match or not entry or "x" in match["options"].lower() or _SCRIPT_KEY_PATTERN.search(entry):
            raise InputError(
                f"line {line_number} of this AutoHotkey script is not a plain-text hotstring; remove it"
            )
        entries.append((entry, match["shortcut"]))
    return entries


def _parse_stems(body: str) -> list[tuple[str, str]]:
    """Return (word, "") for each entry of `body`, a spelling checker's dictionary without its header."""
    lines = (line for line in body.splitlines() if not line.startswith(_IGNORED_LINE_PREFIXES))
    words = (_ANNOTATION_PATTERN.sub("", line).replace("\\/", "/").strip() for line in lines)
    return [(word, "") for word in words if word]
