"""The regular expressions that several parsers share: timestamps, and those in each language's imports.toml.

Every pattern here examines a bounded number of characters per line, so that a search takes linear time.
"""

from functools import cache

import regex

from predictor.language.language import load_language_tables

MAX_BOILERPLATE_CHARACTERS = 400  # a longer line is never boilerplate

_MONTH_REGEX = r"\p{L}{3,10}+\.?"
DATE_REGEX = (
    r"(?:\d{1,4}[./年년-] ?\d{1,2}[./月월-] ?\d{1,4}\.?"
    rf"|\d\d?(?:\.|\p{{L}}{{2}})?[ -](?:de )?{_MONTH_REGEX},?[ -](?:de )?\d\d(?:\d\d)?"
    rf"|{_MONTH_REGEX} \d\d?(?:\p{{L}}{{2}})?,? \d{{4}})"
)
TIME_REGEX = r"\d{1,2}(?:[:.h]|\p{Zs}h\p{Zs})\d\d(?:[:.]\d\d)?"
CLOCK_TIME_REGEX = rf"{TIME_REGEX}(?i:\p{{Zs}}?[ap]\.?\p{{Zs}}?m\b\.?)?"
# A missed timestamp would attribute a message to the previous speaker, so a few arbitrary characters are
# accepted between the date and the time: "à", "p. m.", or a spreadsheet's quotation marks.
TIMESTAMP_REGEX = (
    rf"(?:(?:{DATE_REGEX}|(?<=\[)\d\d?[./-]\d\d?)[^\d\n]{{1,16}}+{CLOCK_TIME_REGEX}"
    rf"|{TIME_REGEX}[^\d\n]{{1,16}}{DATE_REGEX})"
)
# A line that starts with a timestamp, has one after a name, or ends with one that has no word like "at".
TIMESTAMP_LINE_PATTERN = regex.compile(
    rf"^(?=.{{0,80}}?\d[:.h\p{{Zs}}])(?:[^\w\n]{{0,8}}(?:{TIMESTAMP_REGEX}|\d\d?:\d\d:\d\d|(?<=\[){CLOCK_TIME_REGEX}\])"
    rf"|\S{{1,40}}+(?:\p{{Zs}}++(?!\p{{Ll}})\S{{1,30}}+){{0,5}}?\p{{Zs}}++[\[(]?{TIMESTAMP_REGEX}(?:[\]):]|$)"
    rf"|.{{1,80}}?\p{{Zs}}{DATE_REGEX},?\p{{Zs}}{CLOCK_TIME_REGEX}:?$)",
    regex.M,
)


@cache
def compile_boilerplate_pattern(kind: str) -> regex.Pattern[str]:
    """Return a pattern for the whole lines that match the list `kind` of imports.toml, in any language."""
    patterns = (pattern for table in load_language_tables("imports") for pattern in table.get(kind, ()))
    return regex.compile(
        rf"^[ \t]*+(?=.{{1,{MAX_BOILERPLATE_CHARACTERS}}}+$)(?:{'|'.join(patterns)})[ \t]*+$",
        regex.I | regex.M,
    )


@cache
def compile_term_pattern(section: str, key: str) -> regex.Pattern[str]:
    """Return a pattern for the terms in the list `key` of the table `section` in any imports.toml."""
    tables = load_language_tables("imports")
    return regex.compile(
        "|".join(term for table in tables for term in table.get(section, {}).get(key, ())), regex.I
    )
