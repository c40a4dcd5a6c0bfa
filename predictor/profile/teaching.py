"""Validation and storage of the entries that a user teaches."""

from collections.abc import Iterable
from sqlite3 import Connection

from predictor.errors import InputError
from predictor.text.normalization import make_text_key, normalize_whitespace, normalize_word
from predictor.text.orthography import Orthography
from predictor.text.parser import MAX_WORD_LETTERS, parse_input
from predictor.validation import validate_string

MAX_ENTRY_CHARACTERS = 1000  # a long paragraph
_CURLY_APOSTROPHE = "’"
_APOSTROPHE_PLACEHOLDER = "\ufdd0"  # a Unicode noncharacter, which is reserved for internal use

type TaughtEntry = str | tuple[str, str | None]  # a text, or a text and its shortcut


def normalize_entry(text: str) -> str:
    """Return `text` without redundant whitespace or invisible characters, keeping its curly apostrophes.

    Raises:
        InputError: `text` is not a string, or the result is empty or longer than `MAX_ENTRY_CHARACTERS`.
    """
    if len(validate_string("an entry", text)) <= 4 * MAX_ENTRY_CHARACTERS:
        text = normalize_whitespace(text.replace(_CURLY_APOSTROPHE, _APOSTROPHE_PLACEHOLDER))
        text = text.strip().replace(_APOSTROPHE_PLACEHOLDER, _CURLY_APOSTROPHE)
    if not 0 < len(text) <= MAX_ENTRY_CHARACTERS:
        raise InputError(
            f"an entry must have from 1 to {MAX_ENTRY_CHARACTERS:,} characters, not {len(text):,}"
        )
    return text


def is_valid_shortcut(shortcut: str, orthography: Orthography) -> bool:
    """Return whether `shortcut` parses as one chunk, so that choosing its entry would replace all of it."""
    return 0 < len(shortcut) <= MAX_WORD_LETTERS and parse_input(shortcut, orthography).chunk == shortcut


def validate_entries(entries: Iterable[TaughtEntry], orthography: Orthography) -> list[tuple[str, str]]:
    """Return `entries` as normalized (text, shortcut) pairs, with "" for no shortcut, or raise InputError."""
    if isinstance(entries, str):
        raise InputError("entries must be a list, not a string; to teach one entry, use teach")
    rows = []
    for entry in entries:
        text, shortcut = entry if isinstance(entry, tuple) else (entry, None)
        shortcut = "" if shortcut is None else validate_string("a shortcut", shortcut)
        shortcut = normalize_whitespace(shortcut[:MAX_ENTRY_CHARACTERS]).strip()
        if shortcut and not is_valid_shortcut(shortcut, orthography):
            raise InputError(
                f"a shortcut must be up to {MAX_WORD_LETTERS} letters and digits, with no space or hyphen"
            )
        rows.append((normalize_entry(text), shortcut))
    return rows


def teach_entries(connection: Connection, entries: Iterable[tuple[str, str]]) -> None:
    """Store `entries`, which are (text, shortcut) pairs with "" for no shortcut.

    Teaching an existing entry again replaces its spelling and keeps its earlier shortcuts.
    """
    (last_serial,) = connection.execute("SELECT coalesce(max(serial), 0) FROM taught").fetchone()
    for serial, (text, shortcut) in enumerate(entries, last_serial + 1):
        entry_key = make_text_key(text), normalize_word(text)
        updated_row_count = connection.execute(
            "UPDATE taught SET text = ? WHERE key = ? AND folded = ?", (text, *entry_key)
        ).rowcount
        if shortcut or not updated_row_count:
            connection.execute("DELETE FROM taught WHERE key = ? AND folded = ? AND cue = ''", entry_key)
            row = *entry_key, text, shortcut, normalize_word(shortcut), serial
            connection.execute("REPLACE INTO taught VALUES (?, ?, ?, ?, ?, ?)", row)
